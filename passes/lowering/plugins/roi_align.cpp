#include "lowering/plugins/forms.h"
#include "lowering/rewrites.h"
#include "lowering/shapes.h"

namespace onnxcut::lowering {

MmcvRoiAlign::MmcvRoiAlign(const Node& plugin, int64_t opset)
    : node_(&plugin), takes_maximum_(plugin.get_string("mode") == "max") {
  if (!takes_maximum_ && plugin.get_string("mode") != "avg") throw Refusal("its 'mode' is neither avg nor max");
  if (takes_maximum_ && plugin.get_int("sampling_ratio") <= 0)
    throw Refusal("the mode max needs a fixed 'sampling_ratio'");
  if (plugin.get_int("output_height") < 1 || plugin.get_int("output_width") < 1)
    throw Refusal("its output's size is not positive");
  const Value* boxes = plugin.input(1);
  if (boxes->rank() != 2 || boxes->shape()->back().constant().value_or(5) != 5)
    throw Refusal("its boxes do not have five columns");
  if (needs_newer_opset(plugin, opset) && !inputs_have_elements(plugin)) throw Refusal("its inputs are empty");
}

bool MmcvRoiAlign::needs_newer_opset(const Node& plugin, int64_t opset) {
  return plugin.get_int("aligned") != 0 && opset < opset_with_half_pixel;
}

// ONNX's mode max compares the four weighted corners of a sample, and MMCV's the samples. So there each sample gets a
// bin of its own.
Values MmcvRoiAlign::build(Builder& build) const {
  const int64_t samples = std::max<int64_t>(node_->get_int("sampling_ratio"), 0), pooled = takes_maximum_ ? samples : 1;
  Attributes sampling{{"output_height", node_->get_int("output_height") * pooled},
                      {"output_width", node_->get_int("output_width") * pooled},
                      {"sampling_ratio", samples / pooled},
                      {"spatial_scale", node_->get_float("spatial_scale")}};
  const bool is_aligned = node_->get_int("aligned") != 0;
  if (is_aligned || build.opset() >= opset_with_half_pixel) {
    sampling.push_back(
        {"coordinate_transformation_mode", std::string(is_aligned ? "half_pixel" : "output_half_pixel")});
  }
  // ONNX Runtime has no RoiAlign in float16.
  Value* features = build.cast(node_->input(0), DType::Float32);
  Value* rows = build.cast(node_->input(1), DType::Float32);
  Value* boxes = columns(build, rows, 1, 5);
  Value* images = build.cast(build.gather(rows, build.scalar_int(0), 1), DType::Int64);

  Value* bins = nullptr;
  if (needs_newer_opset(*node_, build.opset())) {
    Node& sampler = *add(build, tail::PyramidRoiAlign{{{features}}, boxes, images, sampling})->producer();
    const Replacement gathered = roi_align_by_gathers(sampler, build);
    bins = (gathered.matched ? gathered : roi_align_by_products(sampler, build)).values.front();
  } else {
    bins = build.op(Op::RoiAlign, {features, boxes, images}, sampling);
  }
  const Ints window{pooled, pooled};
  return {pooled > 1 ? build.op(Op::MaxPool, {bins}, {{"kernel_shape", window}, {"strides", window}}) : bins};
}

}  // namespace onnxcut::lowering
