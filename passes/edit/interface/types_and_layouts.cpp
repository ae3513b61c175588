// Conversions at a model's inputs and outputs.
#include <algorithm>
#include <queue>
#include <unordered_set>

#include "analysis/walks.h"
#include "edit/interface/interface.h"
#include "edit/interface/wrap.h"
#include "onnxcut/base/error.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut {
namespace {

Type retyped(Type type, const std::string& name, DType dtype) {
  if (!type.other.empty()) throw RequestError(quote(name), " is no tensor");
  type.dtype = dtype;
  return type;
}

/// The permutation that moves the channels there from the other end.
Ints moving_channels(const Type& type, const std::string& name, Channels channels) {
  if (!type.shape || type.shape->size() < 3)
    throw RequestError(quote(name), " is ", printable(to_string(type)), ", which is no image");
  Ints permutation = iota(std::ssize(*type.shape));
  const auto first = permutation.begin() + (permutation.size() == 3 ? 0 : 1);
  std::rotate(first, channels == Channels::Last ? first + 1 : permutation.end() - 1, permutation.end());
  return permutation;
}

/// The axis that the nearest convolution takes for the image's channels, past element-wise nodes and Transposes.
std::optional<int64_t> convolved_channel_axis(const Value& image) {
  // Each tensor comes with the axes of the image that its own axes stand for.
  std::queue<std::pair<const Value*, Ints>> queue;
  queue.emplace(&image, iota(image.rank().value()));
  std::unordered_set<const Value*> seen{&image};
  const auto visit = [&](const Value* value, const Ints& axes) {
    if (!value->constant() && value->rank() == image.rank() && seen.insert(value).second) queue.emplace(value, axes);
  };
  for (; !queue.empty(); queue.pop()) {
    const auto [value, axes] = queue.front();
    std::vector<const Node*> neighbors;
    for (const Use& use : value->uses()) neighbors.push_back(use.node);
    if (value->producer()) neighbors.push_back(value->producer());
    for (const Node* node : neighbors) {
      const bool is_result = node == value->producer();
      if (node->is({Op::Conv, Op::ConvInteger, Op::ConvTranspose, Op::QLinearConv})) {
        if (is_result || node->input(0) == value) return axes[1];
      } else if (is_elementwise(node->op()) || node->is({Op::Cast, Op::DequantizeLinear, Op::QuantizeLinear})) {
        for (const Value* other : is_result ? operands_of(*node) : results_of(*node)) visit(other, axes);
      } else if (const std::optional<Ints> order = node->op() == Op::Transpose ? permutation_of(*node) : std::nullopt) {
        Ints moved(axes.size());
        for (size_t i = 0; i < axes.size(); ++i) {
          const auto source = static_cast<size_t>(order->at(i));
          moved.at(is_result ? source : i) = axes.at(is_result ? i : source);
        }
        visit(is_result ? node->input(0) : node->output(), moved);
      }
    }
  }
  return std::nullopt;
}

Type permuted(const Type& type, const Ints& permutation) {
  Type result = type;
  for (size_t axis = 0; axis < permutation.size(); ++axis) (*result.shape)[axis] = (*type.shape)[permutation[axis]];
  return result;
}

Type type_of_output(const Model& model, size_t index) {
  const Type& declared = model.graph().ports().at(index).declared;
  return declared.shape ? declared : model.graph().outputs()[index]->facts.type;
}

/// Whether the use only moves the elements about before a Cast, so that their type on the way does not matter. Adds the
/// tensors on the way to `moved`.
bool leads_to_cast(const Use& use, Values& moved) {
  constexpr size_t most_moved = 64;
  const Node& node = *use.node;
  if (node.is({Op::Cast, Op::Shape, Op::Size})) return true;
  const bool moves = is_reshaping(node.op()) || node.is({Op::Gather, Op::Slice, Op::Split, Op::Transpose});
  if (!moves || use.index != 0 || moved.size() > most_moved) return false;
  return std::ranges::all_of(node.outputs(), [&](Value* output) {
    moved.push_back(output);
    return output && std::ranges::all_of(output->uses(), [&](const Use& next) { return leads_to_cast(next, moved); });
  });
}

/// The model's own Casts read the new input, and not a copy of it in the old type.
void skip_old_type(Value* input, Value* copy) {
  for (const Use use : std::vector(copy->uses())) {
    Values moved;
    if (!leads_to_cast(use, moved)) continue;
    use.node->set_input(use.index, input);
    for (Value* value : moved) value->declared = {};
  }
}

}  // namespace

Value* set_input_type(Model& model, Value* input, DType dtype) {
  const DType wanted = input->dtype();
  if (wanted == dtype) return input;
  Value* copy = nullptr;
  Value* result = wrap_input(model, input, retyped(input->declared, input->name, dtype),
                             [&](Builder& build, Value* given) { return copy = build.cast(given, wanted); });
  if (is_plain(dtype) && is_plain(wanted)) skip_old_type(result, copy);
  return result;
}

void set_output_type(Model& model, size_t output, DType dtype) {
  if (model.graph().outputs().at(output)->dtype() == dtype) return;
  wrap_output(model, output, retyped(type_of_output(model, output), model.graph().ports()[output].name, dtype),
              [dtype](Builder& build, Value* result) { return build.cast(result, dtype); });
}

bool evidently_has_layout(const Value& image, Channels channels) {
  constexpr int64_t colors = 3, most_channels = 4;
  const int64_t rank = image.rank().value_or(0);
  if (rank < 3) return false;
  const int64_t first = rank == 3 ? 0 : 1, last = rank - 1;
  const int64_t wanted = channels == Channels::Last ? last : first, other = channels == Channels::Last ? first : last;
  const std::optional<int64_t> convolved = convolved_channel_axis(image);
  if (convolved == wanted || convolved == other) return convolved == wanted;
  return image.shape()->at(wanted) == colors && !provably_le(image.shape()->at(other), most_channels);
}

Value* set_input_layout(Model& model, Value* input, Channels channels) {
  const Type old = input->declared;
  const Ints back = moving_channels(old, input->name, channels == Channels::Last ? Channels::First : Channels::Last);
  return wrap_input(model, input, permuted(old, moving_channels(old, input->name, channels)),
                    [&back](Builder& build, Value* given) { return build.transpose(given, back); });
}

void set_output_layout(Model& model, size_t output, Channels channels) {
  const Type old = type_of_output(model, output);
  const Ints permutation = moving_channels(old, model.graph().ports()[output].name, channels);
  wrap_output(model, output, permuted(old, permutation),
              [&permutation](Builder& build, Value* result) { return build.transpose(result, permutation); });
  for (OutputRole::Padding& padding : model.graph().port(output).role.padding)
    padding.axis = std::ranges::find(permutation, padding.axis) - permutation.begin();
}

}  // namespace onnxcut
