#include <algorithm>

#include "onnxcut/base/error.h"
#include "onnxcut/infer/defaults.h"
#include "onnxcut/ops/views.h"
#include "targets/rewrites.h"
#include "targets/suppress.h"

namespace onnxcut::targets {
namespace {

constexpr int64_t largest_k = 3840;
constexpr int64_t most_nms_boxes = 5000;
constexpr int64_t largest_rank = 8;

bool exceeds_nms_layer(const Node& nms, const Context& /*context*/) {
  const std::optional<Ints> scores = nms.input(1)->sizes();
  return !scores || (*scores)[0] * (*scores)[1] > 1 || (*scores)[2] > most_nms_boxes || !nms.input(4);
}

Replacement lower_nms(Node& nms, Rewriter& rewriter, const Context& /*context*/) {
  const int64_t capacity = capacity_of(nms);
  // The block's spare boxes count towards the limit too.
  if (2 * capacity > most_nms_boxes) {
    throw RequestError(describe(nms), " keeps ", capacity, " boxes, and TensorRT has room for ", most_nms_boxes / 2,
                       "; lower it with --set max_proposals= or --set max_detections=");
  }
  return rebuild_nms(nms, rewriter, most_nms_boxes - capacity, [](Builder& build, Ranked ranked) {
    ranked.scores = countdown(build, size_of(ranked.scores, 0));  // ranks cannot tie
    return suppress_by_operator(build, ranked, 0);
  });
}

bool exceeds_k(const Node& top_k, const Context& /*context*/) {
  const std::optional<Dim> k = k_of(top_k);
  return !k || !provably_le(*k, largest_k);
}

/// The schema's defaults, and those that follow from the inputs' shapes.
Attributes unwritten_attributes(const Node& node, const Model& model) {
  Attributes attributes = default_attributes(model.opset(), node.op());
  if (node.is({Op::Conv, Op::ConvTranspose, Op::MaxPool, Op::AveragePool})) {
    if (const std::optional<Window> window = window_of(node)) {
      attributes.insert(attributes.end(), {{"kernel_shape", window->kernel}, {"strides", window->strides}});
      if (node.op() != Op::AveragePool || model.opset() >= 19) attributes.push_back({"dilations", window->dilations});
      if (node.get_string("auto_pad", "NOTSET") == "NOTSET") attributes.push_back({"pads", window->pads});
    }
  }
  if (node.op() == Op::Transpose) {
    if (const std::optional<Ints> order = permutation_of(node)) attributes.push_back({"perm", *order});
  }
  std::erase_if(attributes, [&](const Attribute& attribute) { return node.attribute(attribute.name); });
  return attributes;
}

Replacement write_attributes(Node& node, Rewriter& build, const Context& context) {
  for (Attribute& attribute : unwritten_attributes(node, context.model())) node.set_attribute(std::move(attribute));
  build.touch(node);
  return edited;
}

bool exceeds_types(const Node& node, const Context& /*context*/) {
  return std::ranges::any_of(node.outputs(), [](const Value* output) {
    return output &&
           (output->rank() > largest_rank || output->dtype() == DType::Float64 || output->dtype() == DType::String);
  });
}

}  // namespace

Limits tensorrt_limits() {
  return with_static_shapes({
      {"custom_operator",
       {Op::Other},
       "an operator outside the standard needs a plugin",
       [](const Node& node, const Context& context) {
         return !context.model().function_of(node) && !node.op_type().ends_with("_TRT");
       }},
      {"tensorrt_nms",
       {Op::NonMaxSuppression},
       cat("TensorRT's NMS looks at ", most_nms_boxes, " boxes, mixes classes, and takes no score threshold as 0"),
       exceeds_nms_layer,
       lower_nms},
      {"order_flags",
       {Op::TopK},
       "the order of rows would rest on how TensorRT's TopK breaks ties",
       sorts_flags,
       order_flags},
      {"split_top_k",
       {Op::TopK},
       cat("TensorRT's TopK needs a K of ", largest_k, " or less"),
       exceeds_k,
       [](Node& node, Rewriter& build, const Context& context) {
         return split_top_k(node, build, largest_k, context);
       }},
      {"break_ties", {Op::TopK}, "TensorRT's TopK may break ties otherwise", gives_indices, break_ties_by_index},
      {"write_attributes",
       {},
       "TensorRT's default for an absent attribute may not be ONNX's",
       [](const Node& node, const Context& context) { return !unwritten_attributes(node, context.model()).empty(); },
       write_attributes},
      {"tensor_type", {}, cat("TensorRT has no float64, no strings and no rank above ", largest_rank), exceeds_types},
  });
}

}  // namespace onnxcut::targets
