#include "batch/vectorize.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/walks.h"
#include "batch/operators.h"
#include "ir/roles.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/rewrite/rewriter.h"
#include "tail/recognize.h"
#include "vectorize/leading_axis.h"

namespace onnxcut::batch {
namespace {

/// Whether anything may read the first column of an NMS's rows, which is the index into its batch.
bool reads_batch_column(const Node& nms) {
  const auto skips_it = [](const Use& use) {
    const Node& gather = *use.node;
    const Value* rows = gather.input(0);
    const std::optional<Ints> picks = gather.op() == Op::Gather ? known_ints(gather.input(1)) : std::nullopt;
    return picks && axis_of(gather) == *rows->rank() - 1 && rows->shape()->back() == 3 &&
           std::ranges::all_of(*picks, [](int64_t column) { return column % 3 != 0; });
  };
  return !std::ranges::all_of(nms.output()->uses(), [&](const Use& reshape) {
    return std::ranges::all_of(reshape.node->output()->uses(), skips_it);
  });
}

class BatchVectorizer {
 public:
  BatchVectorizer(Model& model, Value* reference) : build_(model), items_(Items::images_of(reference)) {}

  void run() {
    for (Node* node : build_.graph().nodes()) {
      const auto varies = [this](const Value* operand) { return stacks_.contains(operand); };
      if (is_batch_operator(node->op())) {
        lower_batch_operator(*node);
      } else if (std::ranges::any_of(operands_of(*node), varies) && !lower(*node)) {
        const std::string reason = describe(*node) + " cannot be run for several images at once";
        if (items_.count().is_constant()) throw RequestError(reason);
        refuse_symbolic_batch(build_.model(), reason);
      }
    }
    build_.graph().remove_dead_code();
  }

 private:
  Value* of_images(Value* x) { return stacks_.contains(x) ? stacks_[x] : items_.repeated(build_, x); }
  Value* stacked(Value* x) { return items_.stacked(build_, of_images(x), x->sizes().value()); }
  Value* joined(Value* x) { return items_.joined(build_, of_images(x), x->sizes().value()); }

  void lower_batch_operator(Node& node) {
    if (node.op() == operators().all_images) return node.output()->replace_uses_with(concatenated(node));
    Value* images = node.input(0);
    if (node.op() == operators().image_number) {
      stacks_[node.output()] = items_.numbers(build_);
    } else if (images->shape()->front() == items_.count()) {
      stacks_[node.output()] = images;
    } else {  // The batch of another input, which may be 1.
      stacks_[node.output()] = build_.op(Op::Expand, {images, items_.shape(build_, 1, Ints(*images->rank() - 1, 1))});
    }
  }

  Value* concatenated(const Node& node) {
    Value* x = node.input(0);
    const int64_t axis = node.get_int("axis");
    Ints sizes = x->sizes().value(), order = iota(*x->rank() + 1), back = iota(*x->rank());
    Value* rows = of_images(x);
    if (axis > 0) {
      std::rotate(order.begin() + 1, order.begin() + axis + 1, order.begin() + axis + 2);
      std::rotate(sizes.begin(), sizes.begin() + axis, sizes.begin() + axis + 1);
      std::rotate(back.begin(), back.begin() + 1, back.begin() + axis + 1);
      rows = build_.transpose(stacked(x), order);
    }
    rows = items_.joined(build_, rows, sizes);
    if (node.input(2)) rows = build_.op(Op::ScatterND, {rows, packed_places(node.input(2), sizes[0]), rows});
    return build_.transpose(rows, back);
  }

  /// [batch * capacity, 1]: a permutation that moves the real rows of all images before the padding.
  Value* packed_places(Value* count, int64_t capacity) {
    Value* counts = build_.cast(items_.stacked(build_, of_images(count), {}), DType::Int32);
    Value* numbers = build_.cast(items_.numbers(build_), DType::Int32);
    const auto column = [this](Value* list) { return items_.stacked(build_, list, {1}); };
    // Not every target has a CumSum.
    const auto rows_of_images = [&](Op comparison) {
      Value* is_among = build_.cast(build_.op(comparison, {numbers, column(numbers)}), DType::Int32);
      return build_.reduce(Op::ReduceSum, build_.op(Op::Mul, {is_among, counts}), {1}, true);
    };
    // A row of padding moves back by as many places as later images have real rows.
    Value* start = column(build_.with(Op::Mul, numbers, static_cast<double>(capacity)));
    Value* slots = build_.cast(build_.range(capacity), DType::Int32);
    Value* places = build_.where(build_.op(Op::Less, {slots, column(counts)}), rows_of_images(Op::Less),
                                 build_.op(Op::Add, {start, rows_of_images(Op::Greater)}));
    return items_.joined(build_, build_.cast(build_.op(Op::Add, {places, slots}), DType::Int64), {capacity, 1});
  }

  bool lower(Node& node) {
    if (reads_only_shape(node)) return fold_sizes(node.output());
    if (node.op() == Op::NonMaxSuppression) return lower_nms(node);
    if (stacks_.contains(node.output())) return true;  // It belongs to an NMS.
    std::vector<BatchedOperand> operands;
    for (Value* input : node.inputs()) {
      const auto found = stacks_.find(input);
      operands.push_back({found == stacks_.end() ? input : found->second, found != stacks_.end()});
    }
    std::optional<Values> results;
    if (const Node* nms = nms_before(node)) {
      results = {scatter_survivors(*nms, node)};
    } else if (node.subgraphs().empty()) {
      results = add_leading_axis(build_, node, operands, items_);
    }
    if (!results) return false;
    for (const Value* result : results_of(node)) {
      Value* stack = stacks_[result] = results->at(result->index());
      // The verifier finds a network's last layers by name.
      if (stack->name.empty() && stack->producer()) stack->name = result->name;
    }
    return true;
  }

  bool fold_sizes(Value* sizes) {
    const std::optional<Ints> numbers = known_ints(sizes);
    if (numbers) sizes->replace_uses_with(build_.constant(Tensor::from_ints(DType::Int64, *sizes->sizes(), *numbers)));
    return numbers.has_value();
  }

  Value* select(const Node& nms) {
    Values inputs = nms.inputs();
    for (const size_t index : {0, 1}) inputs[index] = joined(inputs[index]);
    return build_.copy(nms, inputs).output();
  }

  /// Its rows have no static shape, so it is lowered together with the nodes that give them one.
  bool lower_nms(const Node& nms) {
    const auto varies = [this](const Value* operand) { return stacks_.contains(operand); };
    if (!tail::is_in_fixed_shape_nms(nms) || std::ranges::any_of(std::span(nms.inputs()).subspan(2), varies))
      return false;
    if (const Node* scatter = tail::scatter_after(nms)) {
      scatters_[scatter] = &nms;
      for (const size_t index : {1, 2}) stacks_[scatter->input(index)] = nullptr;
      stacks_[nms.output()] = nullptr;
      return true;
    }
    Value* rows = stacks_[nms.output()] = select(nms);
    if (reads_batch_column(nms)) {
      const int64_t lists = nms.input(0)->sizes()->front();
      rows = build_.op(Op::Mod, {rows, build_.ints({lists, INT32_MAX, INT32_MAX})});
    }
    for (const Use& use : nms.output()->uses()) {
      Ints sizes = use.node->output()->sizes().value();
      if (sizes.at(0) == 1) sizes.erase(sizes.begin());
      stacks_[use.node->output()] = items_.stacked(build_, rows, sizes);
    }
    return true;
  }

  const Node* nms_before(const Node& scatter) const {
    const auto found = scatters_.find(&scatter);
    return found == scatters_.end() ? nullptr : found->second;
  }

  /// The scores of the boxes that the NMS keeps, in their places.
  Value* scatter_survivors(const Node& nms, const Node& scatter) {
    const auto batched = [&](Value* x) { return x->rank() == 1 ? stacked(x) : joined(x); };
    Value* places = select(nms);
    if (scatter.input(1) != nms.output()) places = build_.gather(places, build_.ints({0, 2}), 1);
    Value* scores = build_.op(Op::GatherND, {batched(scatter.input(2)->producer()->input(0)), places});
    return build_.op(Op::ScatterND, {batched(scatter.input(0)), places, scores});
  }

  Builder build_;
  Items items_;
  std::unordered_map<const Value*, Value*> stacks_;  // for each tensor of one image: that of all images
  std::unordered_map<const Node*, const Node*> scatters_;
};

/// Each pass may add to the flag, so it stays a flag of one image until the end.
void stack_overflow_flag(Model& model, Value* reference) {
  Builder build(model);
  const std::optional<size_t> index = find_output(model.graph(), RoleKind::Overflow);
  if (index && model.graph().outputs()[*index]->sizes() == Ints{1}) stack_output(build, *index, reference);
}

void vectorize(Model& model, Value* reference) {
  BatchVectorizer(model, reference).run();
  rewrite(model, {});  // merges the nodes that read the batch size
}

}  // namespace

bool vectorize(Model& model) {
  if (!has_batch_operators(model)) return false;
  infer_shapes(model);
  Value* reference = batched_inputs(model).at(0);
  stack_overflow_flag(model, reference);
  vectorize(model, reference);
  return true;
}

void vectorize_model(Model& model, const Values& inputs, const Dim& size) {
  Graph& graph = model.graph();
  Builder build(model);
  const ValueSet varying = downstream_of(graph, inputs, reads_only_shape);
  for (Value* input : inputs) {
    const std::vector<Use> uses = input->uses();
    input->declared.shape->front() = size;
    input->facts = {input->declared};
    Value* image = one_image(build, input);
    for (const Use& use : uses) use.node->set_input(use.index, image);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value* output = graph.outputs()[i];
    const bool has_batch_axis = output->rank() > 0 && output->shape()->front() == 1;
    const bool is_per_image = varying.contains(output) || output->producer_if(operators().one_image) || has_batch_axis;
    if (is_per_image) stack_output(build, i, inputs.front());
  }
  vectorize(model, inputs.front());
}

}  // namespace onnxcut::batch
