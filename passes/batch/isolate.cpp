#include "batch/isolate.h"

#include <algorithm>
#include <map>

#include "analysis/walks.h"
#include "batch/image_flow.h"
#include "batch/operators.h"
#include "ir/clone.h"
#include "ir/roles.h"
#include "onnxcut/base/text.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut::batch {
namespace {

/// How much of what follows a node is rewritten with it.
enum class Extent : uint8_t { ToOutputs, UntilImagesMix };

/// Copies the nodes for one image. The copies reach back as far as the nearest tensors [batch, fixed sizes], so the
/// network before those stays as it is, whatever it does.
class Isolator {
 public:
  explicit Isolator(Model& model)
      : build_(model),
        graph_(model.graph()),
        flow_(model),
        data_(data_values(model)),
        reference_(batched_inputs(model).at(0)) {}

  ValueSet region_after(const std::vector<Node*>& nodes, Extent extent) const {
    Values results, mixed;
    for (const Node* node : nodes) std::ranges::copy(results_of(*node), std::back_inserter(results));
    ValueSet region =
        downstream_of(graph_, results, [](const Node& node) { return node.op() == operators().all_images; });
    if (extent == Extent::ToOutputs) return region;
    const ValueSet needed = upstream_of(results);
    for (const Node* node : graph_.nodes()) {
      if (region.contains(node->output()) && !needed.contains(node->output()) && flow_.how_it_mixes(*node))
        std::ranges::copy(results_of(*node), std::back_inserter(mixed));
    }
    for (const Value* value : downstream_of(graph_, mixed)) region.erase(value);
    return region;
  }

  std::vector<ImageOutput> isolate(const ValueSet& region) {
    // The flag goes along, since passes add to it for one image.
    const std::optional<size_t> overflow = find_output(graph_, RoleKind::Overflow);
    Values ends = overflow ? Values{graph_.outputs()[*overflow]} : Values{};
    std::vector<Use> later_uses;
    for (Value* value : defined_values(graph_)) {
      if (!region.contains(value)) continue;
      const size_t before = later_uses.size();
      std::ranges::copy_if(value->uses(), std::back_inserter(later_uses),
                           [&](const Use& use) { return is_outside(*use.node, region); });
      if (value->is_output() || later_uses.size() > before) ends.push_back(value);
    }
    copy(ends, region, true);

    for (const Use& use : later_uses) {
      Value* value = use.node->input(use.index);
      use.node->set_input(
          use.index, use.node->op() == operators().all_images ? cloner_.copy_of(value) : rejoined(value, *use.node));
    }
    std::vector<ImageOutput> outputs;
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      Value* output = graph_.outputs()[i];
      if (!region.contains(output) && i != overflow) continue;
      if (of_images_.contains(output) && i != overflow) outputs.push_back(layout_of(i));
      graph_.set_output(i, numbered(output));
    }
    return outputs;
  }

  /// For nodes that were written for one image in the first place.
  void connect(const ValueSet& region) {
    Values ends = graph_.outputs();
    std::erase_if(ends, [&](const Value* output) { return !region.contains(output); });
    copy(ends, region, false);
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      if (region.contains(graph_.outputs()[i])) graph_.set_output(i, cloner_.copy_of(graph_.outputs()[i]));
    }
  }

 private:
  bool is_outside(const Node& consumer, const ValueSet& region) const {
    const Node* outer = &consumer;
    while (outer->graph().owner()) outer = outer->graph().owner();
    return outer->op() != Op::Return && !region.contains(results_of(*outer).front());
  }

  [[noreturn]] void refuse(const std::string& reason) const { refuse_symbolic_batch(build_.model(), reason); }

  bool is_shared(const Value* value) const { return value->sizes() && flow_.offset_of(value) == Offset::None; }

  /// Whether it is data of the shape [batch, fixed sizes]. What follows from the batch size alone is better folded.
  bool has_batch_axis(const Value* value) const {
    // The standard forms of tail operators start with these, and are recognized only as a whole.
    const Node* node = value->producer();
    if (node && node->is({Op::Concat, Op::Pad, Op::ScatterElements}) && !flow_.how_it_mixes(*node)) return false;
    const Shape* shape = value->shape();
    return data_.contains(value) && symbolic_axes(value) == Ints{0} && shape->front().symbol() &&
           has_shape_from_inputs(value) && flow_.offset_of(value) == Offset::None;
  }

  void copy(const Values& ends, const ValueSet& region, bool checks_region) {
    const auto is_source = [&](const Value* value) {
      return !region.contains(value) && (is_shared(value) || has_batch_axis(value));
    };
    const ValueSet reached =
        upstream_of(ends, [&](const Node& node) { return std::ranges::all_of(results_of(node), is_source); });
    const std::vector<Node*> nodes = graph_.nodes();
    for (Value* value : defined_values(graph_)) {
      if (!reached.contains(value) || !is_source(value) || is_shared(value)) continue;
      cloner_.bind(value, one_image(build_, value));
      of_images_.insert(value);
    }
    for (const Node* node : nodes) {
      const Values results = results_of(*node);
      if (std::ranges::none_of(results, [&](const Value* x) { return reached.contains(x) && !is_source(x); })) continue;
      const auto is_of_images = [this](const Value* operand) { return of_images_.contains(operand); };
      if (std::ranges::any_of(operands_of(*node), is_of_images)) {
        of_images_.insert(results.begin(), results.end());
        const bool checks = checks_region || !region.contains(results.front());
        if (const auto reason = checks ? flow_.how_it_mixes(*node) : std::nullopt)
          refuse(cat(describe(*node), ' ', *reason));
      }
      if (node->op() == operators().one_image) {
        cloner_.bind(node->output(), cloner_.copy_of(node->input(0)));
      } else {
        copy(*node);
      }
    }
  }

  void copy(const Node& node) {
    Node& copied = cloner_.clone(node, graph_);
    if (node.op() == operators().image_number) copied.set_input(0, node.input(0));
    for (Value* result : results_of(copied)) {
      result->facts = {};
      if (result->trust_declared_type && result->declared.shape) {
        for (Dim& size : *result->declared.shape) size = flow_.is_batch(size) ? 1 : size;
      }
    }
    infer_node(build_.model(), copied);
  }

  /// The copy of a value, with the image's true number wherever the copy has 0 for it. Indices keep the 0.
  Value* numbered(Value* value) {
    if (flow_.offset_of(value) == Offset::None || !of_images_.contains(value)) return cloner_.copy_of(value);
    Value*& result = numbered_[value];
    if (result) return result;
    if (const std::optional<Tensor> columns = flow_.image_number_columns(value)) {
      Value* number = build_.cast(image_number(build_, reference_), value->dtype());
      return result =
                 build_.op(Op::Add, {cloner_.copy_of(value), build_.op(Op::Mul, {number, build_.constant(*columns)})});
    }
    const Node& node = *value->producer();
    Values inputs = node.inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) inputs[i] = ImageFlow::is_address(node, i) ? cloner_.copy_of(inputs[i]) : numbered(inputs[i]);
    }
    return result = build_.copy(node, inputs).output(value->index());
  }

  /// For a consumer that needs the whole batch.
  Value* rejoined(Value* value, const Node& consumer) {
    const Shape* shape = value->shape();
    if (!of_images_.contains(value) && is_shared(value)) return cloner_.copy_of(value);
    if (!shape || symbolic_axes(value) != Ints{0} || !flow_.follows_batch(shape->front()) ||
        flow_.offset_of(value) == Offset::Position)
      refuse(cat(describe(consumer), ' ', flow_.how_it_mixes(consumer).value_or("works across the images")));
    return all_images(build_, numbered(value), reference_);
  }

  ImageOutput layout_of(size_t index) const {
    const Value* output = graph_.outputs()[index];
    const std::string name = quote(graph_.ports()[index].name);
    if (flow_.offset_of(output) == Offset::Position)
      refuse(cat("the output ", name, " is computed from places or counts among the rows of all images"));
    Ints axes = symbolic_axes(output), batch_axes = axes;
    std::erase_if(batch_axes, [&](int64_t axis) { return !flow_.follows_batch((*output->shape())[axis]); });
    if (batch_axes.size() == 1 && batch_axes[0] == axes[0]) return {index, axes[0]};
    // A row that the model adds to the list belongs to no image.
    const auto is_list = [](const Dim& size) { return size.substitute([](const Dim& /*symbol*/) { return 0; }) == 0; };
    if (axes.size() == 1 && batch_axes.empty() && is_list((*output->shape())[axes[0]])) return {index, axes[0], true};
    refuse(cat("the output ", name, " has no axis along which the images follow each other"));
  }

  Builder build_;
  Graph& graph_;
  ImageFlow flow_;
  ValueSet data_;
  Value* reference_;
  Cloner cloner_;
  ValueSet of_images_;  // the originals of the copies that differ between images
  std::map<const Value*, Value*> numbered_;
};

void set_batch_size(const Values& inputs, const Shape& sizes) {
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i]->declared.shape->front() = sizes[i];
}

/// The nodes among these that lie in the main graph and have an operand that depends on the batch size.
std::vector<Node*> reading_batch(const Model& model, std::vector<Node*> nodes) {
  const auto has_batch = [](const Value* operand) {
    const auto is_from_input = [](const Dim& size) { return size.depends_on(Origin::Input); };
    return has_size_from(operand, Origin::Input) ||
           (operand->facts.elements && std::ranges::any_of(*operand->facts.elements, is_from_input));
  };
  if (batched_inputs(model).empty()) return {};
  std::erase_if(nodes, [&](const Node* node) {
    return node->graph().owner() || std::ranges::none_of(operands_of(*node), has_batch);
  });
  return nodes;
}

std::vector<ImageOutput> isolate(Model& model, const std::vector<Node*>& nodes, Extent extent) {
  Isolator isolator(model);
  std::vector<ImageOutput> outputs = isolator.isolate(isolator.region_after(nodes, extent));
  model.graph().remove_dead_code();
  infer_shapes(model);
  return outputs;
}

}  // namespace

std::vector<ImageOutput> isolate_image(Model& model, const std::vector<Node*>& nodes) {
  const std::vector<Node*> first = reading_batch(model, nodes);
  return first.empty() ? std::vector<ImageOutput>{} : isolate(model, first, Extent::ToOutputs);
}

bool give_fixed_sizes(Model& model, std::vector<Node*> nodes) {
  nodes = reading_batch(model, std::move(nodes));
  if (!nodes.empty()) join_outputs(model, isolate(model, nodes, Extent::UntilImagesMix));
  return !nodes.empty();
}

void join_outputs(Model& model, const std::vector<ImageOutput>& outputs) {
  if (outputs.empty()) return;
  Graph& graph = model.graph();
  Builder build(model);
  Value* reference = batched_inputs(model).at(0);
  const Values values = graph.outputs();
  std::map<size_t, bool> counts_all_rows;
  for (const auto& [index, axis, has_rows] : outputs) {
    Value* count = nullptr;
    for (const OutputRole::Padding& rows : graph.ports()[index].role.padding) {
      const Port* port = count_port(graph.ports(), rows);
      if (!port) continue;
      const size_t place = port - graph.ports().data();
      counts_all_rows[place] = has_rows;
      if (has_rows) count = values[place];
    }
    set_output(graph, index, all_images(build, values[index], reference, axis, count));
  }
  for (const auto& [index, is_total] : counts_all_rows) {
    if (graph.outputs()[index] != values[index]) continue;
    Value* counts = all_images(build, values[index], reference);
    set_output(graph, index, is_total ? build.reduce(Op::ReduceSum, counts, {0}, true) : counts);
  }
}

Value* current_image_number(const Graph& graph) {
  const std::vector<const Node*> nodes = graph.nodes();
  const auto found = std::ranges::find(nodes, operators().image_number, &Node::op);
  return found == nodes.end() ? nullptr : (*found)->output();
}

void edit_for_each_image(Model& model, const std::function<void()>& edit) {
  const Values inputs = batched_inputs(model);
  if (inputs.empty()) return edit();
  Graph& graph = model.graph();
  Shape symbols;
  for (const Value* input : inputs) symbols.push_back(input->declared.shape->front());
  const std::vector<Node*> old_nodes = graph.nodes();
  const std::unordered_set<const Node*> is_old(old_nodes.begin(), old_nodes.end());
  set_batch_size(inputs, Shape(inputs.size(), 1));
  infer_shapes(model);
  Builder build(model);
  image_number(build, inputs.front());
  edit();
  set_batch_size(inputs, symbols);
  infer_shapes(model);

  ValueSet region;
  for (const Node* node : graph.nodes()) {
    if (is_old.contains(node)) continue;
    for (const Value* result : results_of(*node)) region.insert(result);
  }
  const Values outputs = graph.outputs();
  Isolator(model).connect(region);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Port& port = graph.ports()[i];
    Value* reference = batched_inputs(model).at(0);
    if (!region.contains(outputs[i]) && !outputs[i]->constant()) {
      graph.port(i).declared = outputs[i]->facts.type;
    } else if (port.role.padding.empty() && graph.outputs()[i]->rank() > 0) {
      // Its first axis is the batch, or lists the rows of all images.
      if (port.role.kind != RoleKind::Overflow) set_output(graph, i, all_images(build, graph.outputs()[i], reference));
    } else {
      stack_output(build, i, reference);
    }
  }
  graph.remove_dead_code();
}

}  // namespace onnxcut::batch
