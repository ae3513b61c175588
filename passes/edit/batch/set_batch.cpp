// Following the batch through a graph whose constants assume one size of it.
#include <algorithm>
#include <map>

#include "analysis/walks.h"
#include "batch/vectorize.h"
#include "edit/batch/trial.h"
#include "edit/interface/input_shapes.h"
#include "edit/interface/interface.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "vectorize/items.h"

namespace onnxcut {
namespace {

/// Makes the inputs' batch a symbol. Then, node by node, replaces the constants that hold the old size and infers
/// again.
class BatchTracer {
 public:
  BatchTracer(Model& model, int64_t old_size) : build_(model), old_size_(old_size) {}

  /// Returns how many operands had the old size.
  size_t run(const Values& inputs) {
    const std::vector<Node*> nodes = build_.graph().nodes();
    for (Value* input : inputs) {
      Shape shape = *input->shape();
      shape.front() = batch_;
      set_input_shape(build_.model(), input, shape);
    }
    items_ = Items::images_of(inputs.front());
    from_images_ = downstream_of(build_.graph(), inputs);
    for (Node* node : nodes) {
      // Until it is inferred again, an output has the shape that it had with the old batch.
      if (node->output() && node->output()->shape()) adapt(*node, *node->output()->shape());
      for (Value* output : node->outputs()) {
        if (output) output->facts = {};
      }
      if (const auto conflict = infer_node(build_.model(), *node)) {
        throw RequestError("cannot follow the batch through ", describe(*node), ": ", conflict->reason);
      }
    }
    return changes_;
  }

 private:
  bool has_batch(const Dim& dim) const { return std::ranges::count(dim.symbols(), batch_) > 0; }

  std::optional<size_t> batch_axis(const Value* value) const {
    for (size_t axis = 0; value && value->shape() && axis < value->shape()->size(); ++axis) {
      if (has_batch((*value->shape())[axis])) return axis;
    }
    return std::nullopt;
  }

  /// Whether these are sizes that are known not to follow the batch.
  bool is_baked(const Value* sizes) const {
    if (!sizes) return false;
    if (sizes->constant()) return true;
    return sizes->facts.elements &&
           std::ranges::none_of(*sizes->facts.elements, [this](const Dim& dim) { return has_batch(dim); });
  }

  /// The size of this axis at run time, as a vector of one element.
  Value* size_of(Value* tensor, size_t axis) {
    return build_.gather(build_.op(Op::Shape, {tensor}), build_.ints({static_cast<int64_t>(axis)}));
  }

  Value* with_element(Value* sizes, size_t place, Value* element) {
    const auto index = static_cast<int64_t>(place);
    const int64_t count = sizes->sizes()->front();
    if (sizes->constant() && element->constant()) {
      Ints numbers = sizes->constant()->ints();
      numbers.at(place) = element->constant()->ints().front();
      return build_.ints(numbers);
    }
    Values parts{element};
    if (index > 0) parts.insert(parts.begin(), build_.narrow(sizes, 0, 0, index));
    if (index + 1 < count) parts.push_back(build_.narrow(sizes, 0, index + 1, count));
    return build_.concat(parts, 0);
  }

  void change(Node& node, size_t input, Value* value) {
    node.set_input(input, value);
    ++changes_;
  }

  void adapt(Node& node, const Shape& old_result) {
    const std::optional<size_t> axis = batch_axis(node.input(0));
    if (node.op() == Op::Concat) return adapt_concat(node);
    if (old_size_ > 1 && (is_broadcasting(node.op()) || node.is({Op::Gather, Op::ScatterElements, Op::ScatterND})))
      return adapt_operands(node);
    if (node.op() == Op::Reshape && is_baked(node.input(1)) && !axis) adapt_selected_rows(node, old_result);
    if (!axis) return;
    if (node.op() == Op::Reshape && is_baked(node.input(1))) adapt_reshape(node, *axis, old_result);
    if (node.op() == Op::Resize && is_baked(node.input(3)) && !node.attribute("axes")) {
      change(node, 3, with_element(node.input(3), *axis, size_of(node.input(0), *axis)));
    }
    if (node.op() == Op::Expand && is_baked(node.input(1)) && old_size_ > 1) adapt_expand(node, *axis);
    if (node.op() == Op::Slice) adapt_slice(node, *axis);
    if (node.is({Op::LSTM, Op::GRU, Op::RNN})) {
      for (const size_t state : {5, 6}) repeat_for_batch(node, state, *axis, node.input(0));
    }
  }

  /// The axis of a Reshape's old result that the batch falls into, given how many elements lie outside the batch.
  /// Where the old batch is 1 that can be several: then an axis of its own comes first, and the features last.
  std::optional<std::pair<size_t, int64_t>> place_in(const Shape& result, int64_t outside) const {
    std::optional<std::pair<size_t, int64_t>> found;
    int64_t before = 1;
    for (size_t axis = 0; axis < result.size() && before > 0 && outside % before == 0; ++axis) {
      const int64_t outer = outside / before;
      const std::optional<int64_t> size = result[axis].constant();
      if (size == old_size_ && outer == 1) return std::pair(axis, outer);
      const bool holds_it = !size || *size % (outer * old_size_) == 0;
      if (holds_it && (!found || axis + 1 < result.size())) found = {axis, outer};
      if (!size) break;
      before *= *size;
    }
    return found;
  }

  void adapt_reshape(Node& node, size_t axis, const Shape& old_result) {
    const Shape& shape = *node.input(0)->shape();
    const std::optional<int64_t> before =
        product({shape.begin(), shape.begin() + static_cast<ptrdiff_t>(axis)}).constant();
    const auto known_outer = outer_factors_.find(shape[axis]);
    const auto place =
        before ? place_in(old_result, *before * (known_outer == outer_factors_.end() ? 1 : known_outer->second))
               : std::nullopt;
    if (!place) return;
    const auto [target_axis, outer] = *place;
    const std::optional<int64_t> old_size = old_result[target_axis].constant();
    if (old_size) outer_factors_[batch_ * (*old_size / old_size_)] = outer;

    Value* target = node.input(1);
    const Shape written = target->constant() ? to_dims(target->constant()->ints()) : *target->facts.elements;
    const bool copies_zeros = node.get_int("allowzero") == 0;
    if (written.at(target_axis) == -1 || (copies_zeros && written[target_axis] == 0 && target_axis == axis)) return;
    const size_t rest = std::ranges::find(written, Dim(-1)) - written.begin();
    if (rest == written.size()) return change(node, 1, with_element(target, target_axis, build_.ints({-1})));
    if (const auto size = old_result[rest].constant()) {
      return change(node, 1,
                    with_element(with_element(target, rest, build_.ints({*size})), target_axis, build_.ints({-1})));
    }
    if (shape[axis] != batch_ || !old_size) return;
    Value* size = size_of(node.input(0), axis);
    if (*old_size != old_size_) size = build_.op(Op::Mul, {size, build_.ints({*old_size / old_size_})});
    change(node, 1, with_element(target, target_axis, size));
  }

  void adapt_expand(Node& node, size_t axis) {
    const int64_t place = static_cast<int64_t>(axis) + node.input(1)->sizes()->front() - *node.input(0)->rank();
    if (place >= 0) change(node, 1, with_element(node.input(1), place, build_.ints({1})));
  }

  /// x[0:1] of a batch of 1 is all of it.
  void adapt_slice(Node& node, size_t axis) {
    const auto operands = slice_operands_of(node);
    if (!operands || !operands->starts || !operands->ends || !is_baked(node.input(2)) ||
        node.input(2)->dtype() != DType::Int64)
      return;
    const size_t place = std::ranges::find(operands->axes, axis) - operands->axes.begin();
    if (place == operands->axes.size() || (*node.input(0)->shape())[axis] != batch_) return;
    if ((*operands->starts)[place] == 0 && (*operands->ends)[place] == old_size_ && operands->steps[place] == 1) {
      change(node, 2, with_element(node.input(2), place, build_.ints({unbounded})));
    }
  }

  /// A class token, say, that the exporter has repeated for the old batch.
  void adapt_concat(Node& node) {
    const auto batched =
        std::ranges::find_if(node.inputs(), [this](const Value* part) { return batch_axis(part).has_value(); });
    if (batched == node.inputs().end()) return;
    Value* like = *batched;
    const size_t axis = *batch_axis(like);
    if (axis_of(node) == axis) return;
    for (size_t i = 0; i < node.inputs().size(); ++i) repeat_for_batch(node, i, axis, like);
  }

  /// The rows of an NMS that always fills them show no batch in their shape.
  void adapt_selected_rows(Node& reshape, const Shape& old_result) {
    const Node* nms = reshape.input(0)->producer_if(Op::NonMaxSuppression);
    const std::optional<Ints> sizes = constants(old_result);
    if (!nms || batch_axis(nms->input(0)) != 0 || !sizes || sizes->at(0) % old_size_ != 0) return;
    change(reshape, 1, items_.shape(build_, sizes->at(0) / old_size_, {sizes->begin() + 1, sizes->end()}));
  }

  /// Constants with a slice for each image, such as each image's offset into a flattened tensor.
  void adapt_operands(Node& node) {
    const auto has_images = [this](const Value* operand) { return from_images_.contains(operand); };
    if (std::ranges::none_of(node.inputs(), has_images)) return;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      Value* operand = node.input(i);
      const auto is_alike = [&](const Value* other) {
        return batch_axis(other) == 0 &&
               (node.op() == Op::Gather ? axis_of(node) == 0 : other->rank() == operand->rank());
      };
      const bool has_slices = operand->sizes() && operand->rank() > 0 && operand->shape()->front() == old_size_;
      if (has_slices && !has_images(operand) &&
          (node.op() == Op::ScatterND || std::ranges::any_of(node.inputs(), is_alike)))
        change(node, i, extrapolated(operand));
    }
  }

  /// The first slice for each image, plus the step to the second one times the image's number.
  Value* extrapolated(Value* slices) {
    Value* first = build_.narrow(slices, 0, 0, 1);
    const Tensor* numbers = slices->constant();
    if (!numbers || numbers->uniform() || slices->dtype() == DType::Bool) return items_.repeated(build_, first);
    Value* step = build_.op(Op::Sub, {build_.narrow(slices, 0, 1, 2), first});
    Value* places = items_.stacked(build_, items_.numbers(build_), Ints(*slices->rank() - 1, 1));
    return build_.op(Op::Add, {first, build_.op(Op::Mul, {build_.cast(places, slices->dtype()), step})});
  }

  /// Repeats an operand's first slice along `axis` as often as `like` has it.
  void repeat_for_batch(Node& node, size_t input, size_t axis, Value* like) {
    Value* operand = node.input(input);
    if (!operand || operand->rank() != like->rank() || (*operand->shape())[axis] != old_size_ ||
        (*like->shape())[axis] != batch_)
      return;
    Value* sizes = with_element(build_.ints(Ints(*like->rank(), 1)), axis, size_of(like, axis));
    change(node, input, build_.op(Op::Expand, {build_.narrow(operand, static_cast<int64_t>(axis), 0, 1), sizes}));
  }

  Builder build_;
  int64_t old_size_;
  size_t changes_ = 0;
  Items items_{1};
  ValueSet from_images_;
  Dim batch_{Symbol{Origin::Input, "batch"}};
  /// For a size such as 197*batch, how many of its elements lie outside the batch: 197 for [time, batch] flattened.
  std::map<Dim, int64_t, Dim::Less> outer_factors_;
};

void try_on_a_copy(const Model& model, const Values& inputs, int64_t old_size) {
  Model any_batch = model.clone();
  const Values& all = model.graph().inputs();
  Values copies;
  for (const Value* input : inputs)
    copies.push_back(any_batch.graph().inputs()[std::ranges::find(all, input) - all.begin()]);
  BatchTracer(any_batch, old_size).run(copies);
  try_two_batches(model, any_batch, copies);
}

bool can_be_vectorized(const Model& model, const Values& inputs) {
  const auto is_fixed = [](const Value* value) { return value->sizes() && !value->initializer(); };
  const auto has_fixed_rows = [](const Value* output) { return output->sizes().has_value(); };
  return std::ranges::all_of(inputs, is_fixed) && std::ranges::all_of(model.graph().outputs(), has_fixed_rows);
}

void set_leading_size(Model& model, const Values& inputs, const Dim& size) {
  for (Value* input : inputs) {
    Shape shape = *input->declared.shape;
    shape.front() = size;
    set_input_shape(model, input, shape);
  }
}

}  // namespace

BatchReport set_batch(Model& model, const Values& inputs, const Dim& size, bool check) {
  std::optional<int64_t> old_size;
  for (const Value* input : inputs) {
    if (input->rank().value_or(0) == 0) throw RequestError(quote(input->name), " has no batch axis");
    const std::optional<int64_t> own = input->shape()->front().constant();
    if (own == 0 || (own && old_size && own != old_size)) {
      throw RequestError("the inputs do not start with one batch size; name those that have a batch axis in 'inputs'");
    }
    if (own) old_size = own;
  }
  BatchReport report;
  if (old_size && size != *old_size) {
    try {
      if (check) try_on_a_copy(model, inputs, *old_size);
      report.constants = BatchTracer(model, *old_size).run(inputs);
    } catch (const RequestError&) {
      if (!check || old_size != 1 || !can_be_vectorized(model, inputs)) throw;
      batch::vectorize_model(model, inputs, size);
    }
  }
  forget_declared_sizes(model);
  set_leading_size(model, inputs, size);
  model.graph().remove_dead_code();
  return report;
}

}  // namespace onnxcut
