#include "partition/partition.h"

#include <algorithm>
#include <set>

#include "analysis/look_through.h"
#include "analysis/operators.h"
#include "analysis/regions.h"
#include "ir/roles.h"
#include "onnxcut/base/remedy.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "partition/heads.h"
#include "tail/tensors.h"

namespace onnxcut {
namespace {

/// A part's place, before the empty ones are dropped. Even places are the host's, so there is one at either end.
using Place = size_t;

bool is_network(Place place) { return place % 2 == 1; }

bool is_narrow_float(const Value* value) { return is_float(value->dtype()) && value->dtype() != DType::Float64; }

bool fits_float32(const Value* value) {
  if (!is_plain(value->dtype())) return false;
  if (value->dtype() == DType::Float32 || bit_width(value->dtype()) <= 16) return true;
  const ValueRange range = range_of(value);
  return is_integer(value->dtype()) && std::max(-range.low, range.high) <= 2 * whole_floats;
}

/// [channels, height, width], on its way to a 2-D convolution of one image.
bool is_image_without_batch(const Graph& graph, Value* value) {
  if (value->rank() != 3) return false;
  const ValueSet before_layers = downstream_of(graph, {value}, is_layer);
  return std::ranges::any_of(graph.nodes(), [&](const Node* node) {
    const Value* image = node->input(0);
    return computes(*node, {Op::Conv}) && before_layers.contains(image) && image->rank() == 4 &&
           image->shape()->front() == 1;
  });
}

Value* convert(Builder& build, Value* value, const Type& type) {
  if (value->facts.type == type) return value;
  Ints sizes = constants(type.shape.value()).value();
  if (value->sizes() != sizes) std::ranges::replace(sizes, 0, -1);  // to Reshape, 0 means "as it was"
  return build.cast(build.reshape(value, sizes), type.dtype);
}

/// YOLO's DFL takes the mean of a distribution with a 1x1 Conv. It is no layer, and must not look like one to a
/// quantizer.
void lower_dfl_convolutions(Builder& build) {
  for (const Node* node : build.graph().nodes()) {
    if (node->op() != Op::Conv || !node->input(0)->sizes() || !node->input(1)->sizes()) continue;
    Value *x = node->input(0), *weights = node->input(1), *bias = node->input(2);
    const Ints sizes = x->sizes().value();
    Ints result = sizes;
    result[1] = 1;
    if (element_count(*weights->sizes()) != sizes[1] || node->output()->sizes() != result ||
        std::ranges::count(window_of(*node).value().pads, 0) != 2 * (std::ssize(sizes) - 2))
      continue;
    Value* sum = build.reduce(Op::ReduceSum, build.op(Op::Mul, {x, weights}), {1}, true);
    node->output()->replace_uses_with(bias ? build.op(Op::Add, {sum, bias}) : sum);
  }
}

class Partitioner {
 public:
  explicit Partitioner(const Model& model) : model_(model.clone()), graph_(model_.graph()) {
    record_model_ports();
    separate_boxes_from_scores(model_);
    place_nodes();
    convert_inputs_on_host();
    place_outputs();
  }

  Partition divide() {
    for (const auto& [place, ends] : find_ends()) partition_.parts.push_back({is_network(place), extract(place, ends)});
    return std::move(partition_);
  }

 private:
  struct Ends {
    Values inputs, outputs;
  };

  Place place_of(const Value* value) const { return places_.at(value->producer()); }

  /// An output that is an input, or is listed a second time, is at hand under its name, so no part gives it.
  void record_model_ports() {
    for (const Value* input : required_inputs(model_)) {
      if (!input->declared.is_static())
        throw RequestError("the input ", quote(input->name), " is no tensor of a fixed shape");
      partition_.inputs.push_back({input->name, input->declared});
      names_.insert(input->name);
    }
    const Values outputs(graph_.outputs().begin(), graph_.outputs().end());
    partition_.outputs = graph_.ports();
    graph_.clear_outputs();
    for (size_t i = 0; i < outputs.size(); ++i) {
      Port& port = partition_.outputs[i];
      port.declared = fixed_type(outputs[i]);
      if (names_.insert(port.name).second) graph_.add_output(outputs[i], port);
    }
    for (const Value* input : graph_.inputs()) names_.insert(input->name);
  }

  /// Whether the node casts or lays out an input of a type that chips do not take, such as a uint8 image.
  bool converts_input(const Node& node) const {
    constexpr Through conversions = Through::Layouts | Through::Casts;
    if (!hands_on(node, conversions) || is_narrow_float(node.input(0)) || !fits_float32(node.output())) return false;
    return look_through(node.input(0), conversions)->is_input();
  }

  /// Constants get no place, since each part has its own copies.
  void place_nodes() {
    const Regions regions(model_);
    const Place first = regions.stages().empty() || regions.stages().front().is_network ? 1 : 0;
    for (const Value* input : required_inputs(model_)) varying_.insert(input);
    for (const Node* node : graph_.nodes()) {
      const Values operands = operands_of(*node), results = results_of(*node);
      const auto varies = [this](const Value* value) { return varying_.contains(value); };
      if (std::ranges::none_of(operands, varies) && is_deterministic(*node)) continue;
      Place place = first + regions.stage_of(*node);
      // A classifier's ArgMax, say, which ends a network that has no other post-processing.
      const bool gives_non_float = !results.empty() && !is_narrow_float(results[0]) && !results[0]->uses().empty() &&
                                   std::ranges::all_of(operands, [&](const Value* operand) {
                                     return !varies(operand) || is_narrow_float(operand);
                                   });
      if (regions.role_of(*node) == NodeRole::Epilogue && gives_non_float &&
          !computes(*node, {Op::QuantizeLinear, Op::DynamicQuantizeLinear}))
        ++place;
      if (converts_input(*node)) place = 0;
      for (const Value* operand : operands) {
        if (varies(operand) && operand->producer()) place = std::max(place, place_of(operand));
      }
      places_[node] = place;
      last_place_ = std::max(last_place_, place);
      varying_.insert(results.begin(), results.end());
    }
  }

  Value* copy_on_host(Value* value, Place place) {
    const Node& copy = graph_.add_node(Op::Identity, {value});
    copy.output()->facts = value->facts;
    places_[&copy] = place;
    varying_.insert(copy.output());
    return copy.output();
  }

  /// The caller keeps giving a uint8 image, say, and a first host part turns it into float32.
  void convert_inputs_on_host() {
    for (Value* input : required_inputs(model_)) {
      if (input->dtype() == DType::Float32 || !fits_float32(input)) continue;
      const std::vector<Use> uses = input->uses();
      Value* copy = copy_on_host(input, 0);
      copy->name = input->name + "_float32";
      for (const Use& use : uses) {
        const auto place = places_.find(use.node);
        if (use.node->op() != Op::Return && (place == places_.end() || is_network(place->second)))
          use.node->set_input(use.index, copy);
      }
    }
  }

  /// Each output of the model becomes a tensor of its own, which bears its name, in a part that may give its type.
  void place_outputs() {
    const Place last_host = last_place_ + (is_network(last_place_) ? 1 : 0);
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      Value* output = graph_.outputs()[i];
      const bool is_placed = output->producer() && varying_.contains(output);
      const bool is_plain_port = fixed_type(output) == network_type(output);
      if (!is_placed || ports_.contains(output) || (!is_plain_port && touches_network(output))) {
        const bool may_stay = is_placed && (is_plain_port || !is_network(place_of(output)));
        output = copy_on_host(output, may_stay ? place_of(output) : last_host);
        graph_.set_output(i, output);
      }
      ports_[output] = graph_.ports()[i];
    }
  }

  bool touches_network(const Value* value) const {
    const auto is_in_network = [this](const Node* node) {
      while (node->graph().owner()) node = node->graph().owner();
      return places_.contains(node) && is_network(places_.at(node));
    };
    return is_in_network(value->producer()) || std::ranges::any_of(value->uses(), is_in_network, &Use::node);
  }

  static Type fixed_type(const Value* value) {
    if (value->facts.type.is_static() && value->dtype() != DType::Undefined) return value->facts.type;
    throw Remediable<RequestError>(
        cat(quote(value->name), " passes into or out of a part, so it needs a fixed shape, which cannot be inferred"),
        "To declare its shape", remedy::DeclareType{value->name, "float32"});
  }

  Type network_type(Value* value) const {
    Type type = fixed_type(value);
    if (fits_float32(value)) type.dtype = DType::Float32;
    Shape& shape = *type.shape;
    if (is_image_without_batch(graph_, value)) shape.insert(shape.begin(), 1);
    while (shape.size() < 2) shape.insert(shape.begin(), 1);
    // Most chips stop at rank 4.
    while (shape.size() > 4 && !value->is_input() && !value->is_output() &&
           std::ranges::count(shape, 1) > (shape[0] == 1))
      shape.erase(std::find(shape.begin() + 1, shape.end(), 1));
    return type;
  }

  /// The name and the type under which a part takes or gives the value.
  Port port_of(Value* value, Place place) {
    if (value->is_input()) return {value->name, is_network(place) ? network_type(value) : fixed_type(value)};
    if (const auto known = ports_.find(value); known != ports_.end()) return known->second;
    if (touches_network(value) && !fits_float32(value)) {
      throw RequestError(quote(value->name), " passes between the network and the host as ", value->dtype(),
                         ", and float32 might not hold its values");
    }
    const std::string stem = value->name.empty() ? lowercase(value->producer()->op_type()) : value->name;
    std::string name = stem;
    for (size_t number = 2; !names_.insert(name).second; ++number) name = cat(stem, '_', number);
    return ports_[value] = {name, touches_network(value) ? network_type(value) : fixed_type(value)};
  }

  std::map<Place, Ends> find_ends() const {
    const ValueSet needed = upstream_of(graph_.outputs());
    std::map<Place, ValueSet> entering;
    ValueSet leaving;
    for (const auto& [node, place] : places_) {
      if (std::ranges::none_of(node->outputs(), [&](const Value* result) { return needed.contains(result); })) continue;
      for (const Value* operand : operands_of(*node)) {
        if (!varying_.contains(operand) || (operand->producer() && place_of(operand) == place)) continue;
        entering[place].insert(operand);
        leaving.insert(operand);
      }
    }
    // A part that gives padded rows is told their count, so that generated code can skip the padding.
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      for (const OutputRole::Padding& padding : graph_.ports()[i].role.padding) {
        const Port* port = count_port(graph_.ports(), padding);
        const Value* count = port ? graph_.outputs()[port - graph_.ports().data()] : nullptr;
        const Place place = place_of(graph_.outputs()[i]);
        if (!count || place_of(count) >= place || is_network(place)) continue;
        entering[place].insert(count);
        leaving.insert(count);
      }
    }
    std::map<Place, Ends> parts;
    // A part's outputs stand in the order in which later parts take them, and before those that only the caller takes.
    for (Value* value : defined_values(graph_)) {
      if (!leaving.contains(value)) continue;
      if (value->producer()) parts[place_of(value)].outputs.push_back(value);
      for (const auto& [place, values] : entering) {
        if (values.contains(value)) parts[place].inputs.push_back(value);
      }
    }
    for (Value* output : graph_.outputs()) {
      if (!leaving.contains(output)) parts[place_of(output)].outputs.push_back(output);
    }
    return parts;
  }

  Model extract(Place place, const Ends& ends) {
    Model part = model_.clone();
    Graph& graph = part.graph();
    const Values originals = defined_values(graph_), copies = defined_values(graph);
    std::unordered_map<const Value*, Value*> copy_of;
    for (size_t i = 0; i < originals.size(); ++i) copy_of[originals[i]] = copies.at(i);

    Builder build(part);
    graph.clear_outputs();
    for (Value* output : ends.outputs) {
      const Port port = port_of(output, place);
      Value* result = copy_of.at(output);
      graph.add_output(convert(build, result, port.declared), port);
      // The name now belongs to the port, whose type may be another.
      if (result->name == port.name && !result->is_output()) result->name.clear();
    }
    Values inputs;
    for (Value* input : ends.inputs) {
      const Port port = port_of(input, place);
      Value* replaced = copy_of.at(input);
      replaced->name.clear();
      inputs.push_back(graph.add_input(port.name, port.declared));
      inputs.back()->facts.type = port.declared;
      replaced->replace_uses_with(convert(build, inputs.back(), input->facts.type));
    }
    graph.remove_dead_code();
    std::ranges::copy_if(graph.inputs(), std::back_inserter(inputs),
                         [](const Value* input) { return !is_fed(input) && !input->uses().empty(); });
    graph.set_inputs(inputs);
    if (!is_network(place)) lower_dfl_convolutions(build);
    graph.remove_dead_code();
    infer_shapes(part);
    return part;
  }

  Model model_;
  Graph& graph_;
  Partition partition_;
  ValueSet varying_;
  std::unordered_map<const Node*, Place> places_;
  Place last_place_ = 0;
  std::unordered_map<const Value*, Port> ports_;
  std::set<std::string> names_;
};

}  // namespace

Partition partition(const Model& model) { return Partitioner(model).divide(); }

}  // namespace onnxcut
