#include "static/loop/iterations.h"

#include <algorithm>

#include "analysis/walks.h"
#include "vectorize/leading_axis.h"

namespace onnxcut {
namespace {

Ints sizes_in_body(const Value* value) { return needed(value->sizes(), "the shape of a tensor in its body"); }

bool is_crop(const Node& node) {
  return node.op() == Op::Resize && node.get_string("coordinate_transformation_mode") == "tf_crop_and_resize";
}

}  // namespace

Iterations::Iterations(Padder& padder, const Axis& iterations, Value* counter)
    : padder_(padder), iterations_(iterations), counter_(counter) {
  stacks_[counter] = padder.reshape(padder.range(iterations.size), with_iterations(sizes_in_body(counter)));
}

Ints Iterations::with_iterations(Ints shape) const { return with_leading_size(iterations_.size, std::move(shape)); }

const LoopCanvas* Iterations::canvas_of(const Value* value) const {
  const auto found = canvases_.find(value);
  return found == canvases_.end() ? nullptr : &found->second;
}

Value* Iterations::stack(Value* value) {
  if (const auto found = stacks_.find(value); found != stacks_.end()) return found->second;
  if (varies(value)) throw Unsupported("it works on a tensor whose shape differs between iterations");
  const Padded same = padder_.padded(value);
  if (!is_static(same.axes)) throw Unsupported("each iteration reads all of a tensor whose length depends on the data");
  return padder_.expand(same.value, with_iterations(same.sizes()));
}

Value* Iterations::element(Value* list, int64_t index) {
  if (const auto numbers = known_ints(list))
    return padder_.scalar(DType::Float32, static_cast<double>(numbers->at(index)));
  // Taking it from the part that it came from saves nodes, and keeps what is known of its range.
  if (const Node* concat = list->producer_if(Op::Concat); concat && list->rank() == 1) {
    for (Value* part : concat->inputs()) {
      const int64_t length = sizes_in_body(part).at(0);
      if (index < length) return element(part, index);
      index -= length;
    }
  }
  // A NaN would have made the original fail.
  const Node* cast = list->producer_if(Op::Cast);
  if (cast && cast->input(0)->dtype() == DType::Float32 && is_integer(list->dtype())) {
    Value* number = element(cast->input(0), index);
    if (range_of(number).low >= 0) return padder_.op(Op::Floor, {number});
  }
  return padder_.cast(padder_.narrow(padder_.reshape(stack(list), {iterations_.size, -1}), 1, index, index + 1),
                      DType::Float32);
}

Value* Iterations::gather_rows(const Node& node) {
  Padded data = padder_.input(node, 0);
  if (!is_static({data.axes.begin() + 1, data.axes.end()})) throw Unsupported("the rows that it reads differ in size");
  // Iterations that are only padding read zeros, on which no node of the body can fail.
  if (unreshaped(node.input(1)) == counter_)
    return padder_.filled_out(padder_.resized(padder_.packed(data, 0), 0, iterations_), 0);
  Padded indices = Padder::whole(stack(node.input(1)));
  indices.axes[0] = iterations_;
  Value* slots = slots_in(padder_, data, 0, indices);
  Padded rows = Padder::whole(padder_.gather(padder_.materialize(data), slots));
  rows.axes[0] = iterations_;
  return padder_.filled_out(rows, 0);
}

Values Iterations::lower_stacked(const Node& node) {
  if (node.op() == Op::Gather && !varies(node.input(0)) && axis_of(node) == 0) return {gather_rows(node)};
  if (is_crop(node)) return {crop_and_resize(node)};
  std::vector<BatchedOperand> operands;
  for (Value* input : node.inputs()) {
    const bool has_axis = input && varies(input);
    operands.push_back({has_axis ? stack(input) : padder_.operand(node, operands.size()), has_axis});
  }
  if (node.is({Op::Div, Op::Mod})) operands.at(1).value = harmless_divisor(padder_, operands.at(1).value);
  // An iteration that is only padding may hold any index.
  const bool has_unchecked_indices = index_operand(node) && varies(node.input(*index_operand(node)));
  std::optional<Values> results =
      has_unchecked_indices ? std::nullopt : add_leading_axis(padder_, node, operands, iterations_.size);
  if (!results) throw Unsupported("it cannot be run for all iterations of its loop at once");
  return std::move(*results);
}

void Iterations::lower(Node& node) {
  if (!is_deterministic(node)) throw Unsupported("it gives another result in each iteration of its loop");
  const Values read = operands_of(node);
  if (std::ranges::none_of(read, [this](const Value* input) { return varies(input); })) {
    padder_.lower_speculatively(node);
  } else if (std::ranges::any_of(read, [this](const Value* input) { return canvas_of(input); }) ||
             (node.is({Op::Resize, Op::ConstantOfShape}) && !is_crop(node))) {
    lower_image(node);
  } else {
    const Values results = lower_stacked(node);
    for (const Value* output : node.outputs()) {
      if (output)
        stacks_[output] = padder_.reshape(results.at(output->index()), with_iterations(sizes_in_body(output)));
    }
  }
}

Padded Iterations::results(Value* value) { return results(value, sizes_in_body(value)); }

Padded Iterations::results(Value* value, const Ints& shape) {
  const LoopCanvas* canvas = canvas_of(value);
  if (canvas && (!canvas->source || !is_plain(*canvas) || shape.size() != canvas->leading.size() + 2)) {
    throw Unsupported("its iterations give results of different shapes");
  }
  Value* all = canvas ? paint(padder_, *canvas, shape[shape.size() - 2], shape.back()) : stack(value);
  Padded result = Padder::whole(padder_.reshape(all, with_iterations(shape)));
  result.axes[0] = iterations_;
  result.pads_with_zeros = canvas != nullptr;
  return result;
}

}  // namespace onnxcut
