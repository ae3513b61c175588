#include "analysis/regions.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "analysis/affinity.h"
#include "analysis/look_through.h"
#include "analysis/neighbours.h"
#include "analysis/operators.h"
#include "ops/traits.h"

namespace onnxcut {
namespace {

/// Stages before the empty ones are dropped: even levels are the host's, and odd ones the network's.
using Level = int;
/// The level of what follows from inputs and constants alone, and so could run anywhere.
constexpr Level any_level = -1;

bool is_network(Level level) { return level % 2 == 1; }
Level host_level_from(Level level) { return level % 2 == 0 ? level : level + 1; }
Level network_level_from(Level level) { return is_network(level) ? level : std::max(level + 1, 1); }

bool normalizes(const Node& node) {
  using enum Op;
  return computes(
      node, {BatchNormalization, GroupNormalization, InstanceNormalization, LayerNormalization, LRN, RMSNormalization});
}

/// Bias, scale, residual adds, activations and resampling. Sigmoid is not among them: a score is decoded with it.
bool may_finish_layer(const Node& node) {
  using enum Op;
  if (computes(node, {Cast})) return node.output() && is_float(node.output()->dtype());
  return normalizes(node) || computes(node, {Add,
                                             AveragePool,
                                             Celu,
                                             Clip,
                                             DepthToSpace,
                                             Div,
                                             Dropout,
                                             Elu,
                                             Gelu,
                                             HardSwish,
                                             Identity,
                                             LeakyRelu,
                                             MaxPool,
                                             Mish,
                                             Mul,
                                             PRelu,
                                             Relu,
                                             Resize,
                                             Selu,
                                             Sub,
                                             Swish,
                                             Upsample,
                                             GlobalAveragePool});
}

/// With the operators above, these write SiLU, GELU, Mish and hard swish as x * gate(x).
bool may_be_gate(const Node& node) {
  return computes(node, {Op::Erf, Op::HardSigmoid, Op::Pow, Op::Sigmoid, Op::Softplus, Op::Tanh});
}

bool has_one_consumer(const Value& value) {
  auto consumers = value.uses() | std::views::filter([](const Use& use) { return !reads_only_shape(*use.node); });
  return std::ranges::distance(consumers | std::views::take(2)) == 1;
}

/// As `data_values`, and the number of rows that a filter keeps is data too.
ValueSet data_of(const Graph& graph, const Values& inputs) {
  return downstream_of(graph, inputs, [](const Node& node) {
    return reads_only_shape(node) && !(node.input(0)->producer() && filters(*node.input(0)->producer()));
  });
}

bool decodes_boxes(const Node& node, const ValueSet& data) {
  using enum Op;
  const auto is_grid = [&data](const Value* operand) { return !data.contains(operand) && long_axes(operand) > 1; };
  if (!data.contains(node.output())) return false;
  return node.op() == Exp || (computes(node, {Add, Div, Mul, Sub}) && std::ranges::any_of(operands_of(node), is_grid));
}

/// A node of the main graph, while the division is worked out.
struct Vertex {
  const Node* node = nullptr;
  std::vector<Vertex*> producers;
  Affinity affinity = Affinity::None;
  bool is_data = false;
  bool feeds_layer = false;     ///< Its result reaches a layer with no more than conversions and normalizations.
  bool enters_network = false;  ///< It quantizes or normalizes a layer's input.
  bool awaits_product = false;  ///< On the host, unless it turns out to be the gate of an activation.
  bool follows_consumer = false;
  Level level = any_level;
  NodeRole role = NodeRole::Host;
};

/// Gives each node a level and a role, in one sweep over the graph for each step.
class Division {
 public:
  Division(const Model& model, const ValueSet& data, Affinities& affinities) : model_(&model), data_(&data) {
    add_vertices(affinities);
    mark_network_entries();
    raise_levels();
    mark_interior();
    split_epilogues_from_host();
    if (!selects_ && std::ranges::none_of(vertices_, [this](const Vertex& each) { return decodes(each); })) {
      merge_into_network();
    }
    place_with_consumers();
  }

  /// In topological order.
  const std::vector<Vertex>& vertices() const { return vertices_; }

 private:
  Vertex* producer_of(const Value* value) const {
    return value && value->producer() ? by_node_id_[value->producer()->id()] : nullptr;
  }

  bool is_data(const Value* value) const { return data_->contains(value); }

  static Level operand_level(const Vertex& vertex) {
    Level level = any_level;
    for (const Vertex* producer : vertex.producers) level = std::max(level, producer->level);
    return level;
  }

  void add_vertices(Affinities& affinities) {
    const std::vector<const Node*> nodes = model_->graph().nodes();
    vertices_.reserve(nodes.size());
    for (const Node* node : nodes) {
      Vertex& vertex = vertices_.emplace_back(Vertex{node});
      by_node_id_.resize(std::max<size_t>(by_node_id_.size(), node->id() + 1));
      by_node_id_[node->id()] = &vertex;
      for (const Value* operand : operands_of(*node)) {
        if (Vertex* producer = producer_of(operand)) vertex.producers.push_back(producer);
      }
      vertex.is_data = std::ranges::any_of(node->outputs(), [this](const Value* result) { return is_data(result); });
      if (vertex.is_data) vertex.affinity = affinities.of(*node);
      selects_ |= vertex.affinity == Affinity::Host;
    }
    // A detector's loops over images or boxes are the host's, as where TensorFlow crops and resizes.
    for (Vertex& vertex : vertices_) {
      if (selects_ && vertex.is_data && vertex.affinity == Affinity::None && vertex.node->is({Op::Loop, Op::Scan}))
        vertex.affinity = Affinity::Host;
    }
  }

  /// Marks the quantization or normalization before a layer, so that a network stage after the host starts with it.
  void mark_network_entries() {
    for (Vertex& vertex : vertices_ | std::views::reverse) {
      const Node& node = *vertex.node;
      if (vertex.affinity != Affinity::Network) {
        if (!vertex.feeds_layer) continue;
        vertex.enters_network = vertex.is_data && (normalizes(node) || computes(node, {Op::QuantizeLinear}));
        if (!vertex.enters_network && !hands_on(node, Through::Layouts | Through::Conversions)) continue;
      }
      if (Vertex* producer = producer_of(node.input(0))) producer->feeds_layer = true;
    }
  }

  /// A node joins the latest stage among its operands', or opens the next if it cannot run there. So Gather(features,
  /// selected) is on the host, while Add(Conv(pooled), pooled) is in the network.
  void raise_levels() {
    for (Vertex& vertex : vertices_) {
      vertex.level = operand_level(vertex);
      if (vertex.affinity == Affinity::Host) {
        vertex.level = host_level_from(vertex.level);
      } else if (vertex.affinity == Affinity::Network || vertex.enters_network) {
        vertex.level = network_level_from(vertex.level);
      }
    }
  }

  void mark_interior() {
    for (Vertex& vertex : vertices_ | std::views::reverse) {
      if (vertex.affinity == Affinity::Network) vertex.role = NodeRole::Layer;
      if (vertex.role == NodeRole::Host) continue;
      for (Vertex* producer : vertex.producers) {
        // A later stage can take a tensor's size from the host as well.
        const bool is_needed = (vertex.is_data && producer->is_data) || producer->level == vertex.level;
        if (is_needed && is_network(producer->level)) producer->role = NodeRole::Interior;
      }
    }
  }

  /// What leads to no layer moves on to the host, unless it finishes the last layers.
  void split_epilogues_from_host() {
    for (Vertex& vertex : vertices_) {
      if (vertex.role != NodeRole::Host) continue;
      const Level level = vertex.level;
      vertex.level = std::max(level, operand_level(vertex));
      if (!vertex.is_data || !is_network(level)) continue;
      vertex.level = level + 1;
      if (!reads_only_network(vertex, level)) continue;
      const Node& node = *vertex.node;
      const auto data_operands = std::ranges::count_if(node.inputs(), [this](const Value* x) { return is_data(x); });
      const auto gates = std::ranges::count_if(vertex.producers, &Vertex::awaits_product);
      // Where a head has several consumers, as with centre - x and centre + x, decoding has begun.
      const auto is_shared = [this](const Value* x) { return is_data(x) && !has_one_consumer(*x); };
      const bool continues_layer =
          hands_on(node, Through::Quantization) ||
          (may_finish_layer(node) && (data_operands > 1 || std::ranges::none_of(node.inputs(), is_shared)));
      if (gates == 0 ? continues_layer : computes(node, {Op::Mul}) && gates < data_operands) {
        add_to_epilogue(vertex, level);
      } else {
        vertex.awaits_product = may_be_gate(node) || may_finish_layer(node) || hands_on(node, Through::Quantization);
      }
    }
  }

  /// Whether each operand is a result of the network up to this level, a gate, or has one number for each channel.
  bool reads_only_network(const Vertex& vertex, Level level) const {
    return std::ranges::all_of(operands_of(*vertex.node), [&](const Value* operand) {
      const Vertex* producer = producer_of(operand);
      if (!is_data(operand)) return long_axes(operand).value_or(2) <= 1 && (!producer || producer->level <= level);
      return producer && (producer->role != NodeRole::Host || producer->awaits_product);
    });
  }

  /// Moves the vertex, and the gates that it reads, into the epilogue.
  static void add_to_epilogue(Vertex& last, Level level) {
    for (std::vector<Vertex*> pending{&last}; !pending.empty();) {
      Vertex& vertex = *pending.back();
      pending.pop_back();
      vertex.role = NodeRole::Epilogue;
      vertex.level = &vertex == &last ? level : vertex.level - 1;
      for (Vertex* producer : vertex.producers) {
        if (std::exchange(producer->awaits_product, false)) pending.push_back(producer);
      }
    }
  }

  /// An unknown operator after the last layers counts too, since it may be a plugin such as TensorRT's NMS.
  bool decodes(const Vertex& vertex) const {
    const Node& node = *vertex.node;
    if (!vertex.is_data || vertex.role != NodeRole::Host || vertex.level == any_level) return false;
    return decodes_boxes(node, *data_) || (underlying_op(node) == Op::Other && !model_->function_of(node));
  }

  void merge_into_network() {
    for (Vertex& vertex : vertices_) {
      if (!vertex.is_data || vertex.level == any_level) continue;
      vertex.level = 1;
      if (vertex.role == NodeRole::Host) vertex.role = NodeRole::Epilogue;
    }
  }

  /// Constants, sizes and what follows from the inputs alone go to their first consumer, or else to the last stage.
  void place_with_consumers() {
    Level last = selects_ ? 0 : 1;
    for (Vertex& vertex : vertices_) {
      vertex.follows_consumer = !vertex.is_data || vertex.level == any_level;
      if (!vertex.follows_consumer) last = std::max(last, vertex.level);
    }
    for (Vertex& vertex : vertices_) {
      if (!vertex.follows_consumer) continue;
      vertex.level = last;
      vertex.role = is_network(last) ? NodeRole::Epilogue : NodeRole::Host;
    }
    for (const Vertex& consumer : vertices_ | std::views::reverse) {
      const NodeRole role = std::max(consumer.role, NodeRole::Interior);
      for (Vertex* producer : consumer.producers) {
        if (producer->follows_consumer &&
            std::pair(consumer.level, role) < std::pair(producer->level, producer->role)) {
          producer->level = consumer.level;
          producer->role = role;
        }
      }
    }
  }

  const Model* model_;
  const ValueSet* data_;
  std::vector<Vertex> vertices_;
  std::vector<Vertex*> by_node_id_;
  bool selects_ = false;
};

}  // namespace

Regions::Regions(const Model& model, const Values& inputs) : data_(data_of(model.graph(), inputs)) {
  Affinities affinities(model, data_);
  const Division division(model, data_, affinities);
  std::vector<std::vector<const Vertex*>> levels;
  for (const Vertex& vertex : division.vertices()) {
    levels.resize(std::max<size_t>(levels.size(), vertex.level + 1));
    levels[vertex.level].push_back(&vertex);
  }
  for (const std::vector<const Vertex*>& level : levels) {
    for (const Vertex* vertex : level) {
      const bool in_network = is_network(vertex->level);
      if (stages_.empty() || stages_.back().is_network != in_network) stages_.push_back({in_network});
      stages_.back().nodes.push_back(vertex->node);
      placements_.resize(std::max<size_t>(placements_.size(), vertex->node->id() + 1));
      placements_[vertex->node->id()] = {stages_.size() - 1, vertex->role};
    }
  }
  for (const Node* node : model.graph().all_nodes()) {
    const bool is_nested = node->graph().owner() != nullptr;
    if (!node->subgraphs().empty()) continue;
    if (is_nested ? affinities.of(*node) == Affinity::Network : role_of(*node) == NodeRole::Layer) layers_.insert(node);
  }
  find_boundaries(model.graph());
}

void Regions::find_boundaries(const Graph& graph) {
  ValueSet leaving(graph.outputs().begin(), graph.outputs().end());
  for (size_t stage = 0; stage < stages_.size(); ++stage) {
    ValueSet entering;
    for (const Node* node : stages_[stage].nodes) {
      if (std::ranges::none_of(node->outputs(), [this](const Value* result) { return is_data(result); })) continue;
      for (Value* operand : operands_of(*node)) {
        const bool is_own = operand->producer() && stage_of(*operand->producer()) == stage;
        if (is_data(operand) && !is_own && entering.insert(operand).second) stages_[stage].inputs.push_back(operand);
      }
    }
    leaving.merge(entering);
  }
  for (Stage& stage : stages_) {
    for (const Node* node : stage.nodes) {
      std::ranges::copy_if(node->outputs(), std::back_inserter(stage.outputs),
                           [&](const Value* result) { return is_data(result) && leaving.contains(result); });
    }
  }
}

const Regions::Placement& Regions::placement_of(const Node& node) const {
  return placements_.at(outermost_node(node).id());
}

bool Regions::is_post_processing(const Node& node) const {
  return role_of(node) == NodeRole::Host && (stage_of(node) > 0 || stages_.size() == 1);
}

bool Regions::decodes(const Node& node) const { return decodes_boxes(node, data_); }

Values Regions::back_to_layers(const Values& sinks, const std::function<Values(const Node&)>& follow) const {
  return upstream(sinks,
                  [&](const Node& node) { return is_layer(node) || reads_only_shape(node) ? Values{} : follow(node); });
}

}  // namespace onnxcut
