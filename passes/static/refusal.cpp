#include "static/refusal.h"

#include <algorithm>

#include "analysis/frontier.h"
#include "analysis/kv_cache.h"
#include "batch/operators.h"
#include "fold/fold.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/rewrite/rewriter.h"
#include "static/obstacle.h"

namespace onnxcut {
namespace {

remedy::TensorType with_sizes(const Value& input, Ints sizes) {
  return {input.name, cat(input.declared.dtype), std::move(sizes)};
}

// Sizes that a vision model is likely to take.
Ints example_sizes(const Shape& shape) {
  const bool has_channels_last =
      shape.size() >= 3 && shape.back().constant().value_or(unbounded) <= 4 && !shape[shape.size() - 2].is_constant();
  Ints sizes;
  for (const Dim& size : shape) {
    const size_t from_back = shape.size() - sizes.size();
    const bool is_channels = from_back == 3 && !(has_channels_last && (shape.size() > 3 || shape.back() == 3));
    sizes.push_back(size.constant().value_or(shape.size() < 3 || from_back > 3 ? 1
                                             : is_channels                     ? (shape.size() > 3 ? 3 : 1)
                                                                               : 640));
  }
  return sizes;
}

// The last tensors before the obstacles, and the outputs that no obstacle reaches.
std::vector<std::string> static_part_outputs(const Model& model) {
  const Regions regions(model);
  Values obstacles;
  for (const Node* node : model.graph().nodes()) {
    if (obstacle_in(*node)) std::ranges::copy(results_of(*node), std::back_inserter(obstacles));
  }
  const ValueSet dynamic = downstream_of(model.graph(), obstacles);
  Values tensors = last_static_tensors(model, regions, dynamic);
  for (Value* output : model.graph().outputs()) {
    const bool is_static = regions.is_data(output) && output->producer() && !dynamic.contains(output);
    if (is_static && std::ranges::count(tensors, output) == 0) tensors.push_back(output);
  }
  std::erase_if(tensors, [](const Value* tensor) { return tensor->name.empty(); });
  return names_of(tensors);
}

}  // namespace

void require_fixed_inputs(const Model& model) {
  if (!batch::batched_inputs(model).empty()) return;
  const Value* first = nullptr;
  remedy::FixInputShapes fix;
  KvCache cache = find_kv_cache(model);
  for (const Value* input : model.graph().inputs()) {
    if (input->declared.is_static() || input->uses().empty()) continue;
    if (!input->declared.other.empty())
      throw RequestError("the input ", quote(input->name), " is not a tensor, so it has no fixed shape");
    if (!first) first = input;
    fix.examples.push_back(with_sizes(*input, example_sizes(input->declared.shape.value_or(Shape{1, 3, 640, 640}))));
    for (size_t axis = 0; cache.axes.contains(input) && axis < input->declared.shape->size(); ++axis) {
      const std::map<size_t, Tokens>& counts = cache.axes[input];
      const int64_t usual = counts.contains(axis) ? usual_count(counts.at(axis)) : 1;
      fix.examples.back().sizes[axis] = (*input->declared.shape)[axis].constant().value_or(usual);
    }
  }
  if (!first) return;
  throw Remediable<RequestError>(cat("the input ", quote(first->name), " is ", printable(to_string(first->declared)),
                                     ", and a static model needs fixed inputs"),
                                 "Give the sizes that you will use, as in", fix);
}

void refuse(Model& original, const Node& node, std::string_view reason) {
  const std::string problem = cat(describe(node), " cannot be made static: ", reason);
  const auto is_overridable_size = [](const Value* input) {
    return input->initializer() && input->dtype() == DType::Int64;
  };
  const Values& inputs = original.graph().inputs();
  if (const auto size = std::ranges::find_if(inputs, is_overridable_size); size != inputs.end()) {
    throw Remediable<RequestError>(problem,
                                   cat("A caller may override sizes such as ", quote((*size)->name), "; if none does"),
                                   remedy::FreezeInputs{});
  }
  // Folding takes the Shape nodes of static tensors away, and renames nothing.
  rewrite(original, folding_rules());
  remedy::CutAt cut{.tensors = static_part_outputs(original)};
  if (cut.tensors.empty()) {
    throw Remediable<RequestError>(problem, "Nothing static comes before it; this shows what depends on the data",
                                   remedy::Inspect{});
  }
  for (const Value* input : original.graph().inputs()) {
    const std::optional<Ints> sizes = input->sizes();
    if (sizes && !input->initializer()) cut.inputs.push_back(with_sizes(*input, *sizes));
  }
  throw Remediable<RequestError>(problem, "The part before the dynamic shapes can be had by itself", cut);
}

}  // namespace onnxcut
