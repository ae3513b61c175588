#include "static/refusal.h"

#include <algorithm>
#include <unordered_set>

#include "flow/flow.h"
#include "onnxcut/base/error.h"
#include "onnxcut/io/io.h"
#include "onnxcut/passes/fold.h"
#include "onnxcut/rewrite/rewriter.h"
#include "static/obstacle.h"

namespace onnxcut {
namespace {

std::string command(const Model& model, const std::string& flags) {
  std::string path = model.source_files.empty() ? "MODEL" : model.source_files[0];
  if (path.starts_with('-')) path.insert(0, "./");
  return cat("\n  onnxcut ", shell_word(path), flags, " --static");
}

std::string shape_flag(const Value& input, const Ints& sizes) {
  return cat(" --input-shape ", shell_word(cat(input.name, ':', join(sizes, ","))));
}

// Sizes that a vision model is likely to take.
Ints example_sizes(const Shape& shape) {
  Ints sizes;
  for (const Dim& size : shape) {
    const size_t from_back = shape.size() - sizes.size();
    sizes.push_back(size.constant().value_or(shape.size() < 3 || from_back > 3 ? 1
                                             : from_back == 3                  ? (shape.size() > 3 ? 3 : 1)
                                                                               : 640));
  }
  return sizes;
}

// The flags that gave the inputs the shapes that they have now.
std::string flags_so_far(const Model& model) {
  if (model.source_files.empty()) return {};
  const Model stored = load(model.source_files[0]);
  std::string flags;
  for (const Value* input : model.graph().inputs()) {
    const auto before = std::ranges::find(stored.graph().inputs(), input->name, &Value::name);
    const bool was_set = before != stored.graph().inputs().end() && (*before)->sizes() != input->sizes();
    if (was_set && input->sizes()) flags += shape_flag(*input, *input->sizes());
  }
  return flags;
}

// The computed tensors that no obstacle reaches, and that the rest of the graph reads.
std::vector<std::string> last_static_tensors(const Model& model) {
  const Graph& graph = model.graph();
  const ValueSet data = data_values(model);
  std::unordered_set<const Value*> reached;
  std::vector<std::string> names;
  const auto offer = [&](const Value* value) {
    if (data.contains(value) && value->producer() && !value->name.empty() && reached.insert(value).second)
      names.push_back(value->name);
  };
  std::unordered_set<const Node*> beyond;
  for (const Node* node : graph.nodes()) {
    const Values read = operands_of(*node);
    const auto is_beyond = [&beyond](const Value* value) { return value && beyond.contains(value->producer()); };
    if (!obstacle_in(*node) && std::ranges::none_of(read, is_beyond)) continue;
    beyond.insert(node);
    for (const Value* value : read) {
      if (!is_beyond(value)) offer(value);
    }
  }
  for (const Value* output : graph.outputs()) {
    if (!beyond.contains(output->producer())) offer(output);
  }
  return names;
}

}  // namespace

void require_fixed_inputs(const Model& model) {
  const Value* first = nullptr;
  std::string flags;
  for (const Value* input : model.graph().inputs()) {
    if (input->declared.is_static() || input->uses().empty()) continue;
    if (!input->declared.other.empty())
      throw RequestError("the input ", quote(input->name), " is not a tensor, so it has no fixed shape");
    if (!first) first = input;
    flags += shape_flag(*input, example_sizes(input->declared.shape.value_or(Shape{1, 3, 640, 640})));
  }
  if (!first) return;
  throw RequestError("the input ", quote(first->name), " is ", printable(to_string(first->declared)),
                     ", and a static model needs fixed inputs. Give the sizes that you will use, as in:",
                     command(model, flags_so_far(model) + flags));
}

void refuse(Model& original, const Node& node, std::string_view reason) {
  const std::string problem = cat(describe(node), " cannot be made static: ", reason, ". ");
  const auto is_overridable_size = [](const Value* input) {
    return input->initializer() && input->dtype() == DType::Int64;
  };
  const Values& inputs = original.graph().inputs();
  if (const auto size = std::ranges::find_if(inputs, is_overridable_size); size != inputs.end()) {
    throw RequestError(problem, "A caller may override sizes such as ", quote((*size)->name),
                       "; if none does:", command(original, flags_so_far(original) + " --freeze-inputs"));
  }
  // Folding takes the Shape nodes of static tensors away, and renames nothing.
  rewrite(original, folding_rules());
  std::string flags = " --outputs";
  const std::vector<std::string> names = last_static_tensors(original);
  for (const std::string& name : names) flags += cat(' ', shell_word(name));
  if (names.empty()) {
    throw RequestError(problem,
                       "Nothing static comes before it; this shows what depends on the data:\n  onnxcut inspect ",
                       shell_word(original.source_files.empty() ? "MODEL" : original.source_files[0]));
  }
  throw RequestError(problem, "The part before the dynamic shapes can be had by itself:",
                     command(original, flags_so_far(original) + flags));
}

}  // namespace onnxcut
