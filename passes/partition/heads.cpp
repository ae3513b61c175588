#include "partition/heads.h"

#include <algorithm>
#include <array>

#include "analysis/regions.h"
#include "onnxcut/ops/views.h"
#include "ops/data_movement.h"
#include "ops/traits.h"
#include "tail/tensors.h"
#include "tensor/movement.h"

namespace onnxcut {
namespace {

/// For each element of a tensor, the head's channel that it comes from, or -1.
using ChannelOrigins = std::unordered_map<const Value*, Tensor>;

bool passes_channels_on(const Node& node) {
  return can_move_data(node.op()) || node.op() == Op::Split || is_elementwise(node.op());
}

void trace_split(const Node& split, ChannelOrigins& channels) {
  const int64_t axis = axis_of(split).value();
  const Ints sizes = constants(split_sizes_of(split).value()).value();
  int64_t start = 0;
  for (size_t i = 0; i < sizes.size(); start += sizes[i++]) {
    Ints indices = iota(sizes[i]);
    for (int64_t& index : indices) index += start;
    if (split.output(i)) channels[split.output(i)] = gathered(channels.at(split.input(0)), axis, std::move(indices));
  }
}

void trace(const Node& node, ChannelOrigins& channels) {
  if (node.op() == Op::Split) return trace_split(node, channels);
  const Ints sizes = node.output()->sizes().value();
  std::vector<Tensor> sources;
  for (const Value* input : node.op() == Op::Concat ? node.inputs() : Values{node.input(0)}) {
    const auto known = channels.find(input);
    sources.push_back(known != channels.end() ? known->second
                                              : expanded(Tensor::of<int32_t>({}, {-1}), input->sizes().value()));
  }
  if (can_move_data(node.op())) {
    if (auto moved = move_data(node, sources, sizes)) channels[node.output()] = std::move(*moved);
    return;
  }
  const auto traced = std::ranges::find_if(node.inputs(), [&](const Value* input) { return channels.contains(input); });
  if ((*traced)->sizes() == sizes) channels[node.output()] = channels.at(*traced);
}

/// The tensors whose elements get decoded, though they may first be selected, or go through DFL.
ValueSet sources_of_boxes(const Regions& regions, const Graph& graph) {
  Values decoded;
  for (const Node* node : graph.nodes()) {
    if (regions.decodes(*node)) decoded.push_back(node->output());
  }
  const Values sources = regions.back_to_layers(decoded, [](const Node& node) {
    if (is_elementwise(node.op()) || node.is({Op::Concat, Op::MatMul})) return operands_of(node);
    return moves_data(node) || node.is({Op::Conv, Op::ReduceSum, Op::Softmax}) ? Values{node.input(0)} : Values{};
  });
  return {sources.begin(), sources.end()};
}

/// Follows each channel until it meets a grid of anchors or an Exp. If none can be followed that far, the box
/// channels are those whose trace ends at a node that leads to the decoding.
std::vector<bool> decoded_channels(const Regions& regions, const ValueSet& box_sources, Value* head) {
  const Ints sizes = head->sizes().value();
  std::vector<bool> is_decoded(sizes[1]), is_untraced(sizes[1]);
  const auto stops = [&](const Node& node) {
    const auto is_fixed = [](const Value* value) { return !value || value->sizes(); };
    return !passes_channels_on(node) || regions.decodes(node) || regions.role_of(node) != NodeRole::Host ||
           !std::ranges::all_of(node.inputs(), is_fixed) || !std::ranges::all_of(node.outputs(), is_fixed);
  };
  const ValueSet reached = downstream_of(head->graph(), {head}, stops);
  const auto picks = [](const Value* value) { return value->producer()->is({Op::Gather, Op::Slice, Op::Split}); };
  if (std::ranges::none_of(reached, picks)) return is_decoded;

  Ints column(sizes.size(), 1);
  column[1] = sizes[1];
  ChannelOrigins channels{{head, expanded(Tensor::from_ints(DType::Int32, column, iota(sizes[1])), sizes)}};
  for (const Node* node : head->graph().nodes()) {
    Values traced = node->inputs();
    std::erase_if(traced, [&](const Value* input) { return !channels.contains(input); });
    if (traced.empty()) continue;
    if (!stops(*node)) trace(*node, channels);
    if (channels.contains(node->output()) || !box_sources.contains(node->output())) continue;
    std::vector<bool>& marks = regions.decodes(*node) ? is_decoded : is_untraced;
    for (const Value* input : traced) {
      for (const int32_t channel : channels.at(input).values<int32_t>()) {
        if (channel >= 0) marks[channel] = true;
      }
    }
  }
  return std::ranges::count(is_decoded, true) > 0 ? is_decoded : is_untraced;
}

void separate(Builder& build, Node& conv, const std::vector<bool>& is_box) {
  std::array<Ints, 2> members;
  for (const int64_t channel : iota(std::ssize(is_box))) members.at(is_box[channel] ? 1 : 0).push_back(channel);
  std::array<Value*, 2> heads{};
  for (size_t kind = 0; kind < 2; ++kind) {
    Values inputs = conv.inputs();
    for (size_t i = 1; i < inputs.size(); ++i) {
      if (inputs[i]) inputs[i] = build.constant(gathered(*inputs[i]->constant(), 0, members.at(kind)));
    }
    Node& half = build.copy(conv, inputs);
    const std::string suffix = kind == 1 ? "_boxes" : "_scores";
    half.name = conv.name.empty() ? "" : conv.name + suffix;
    half.output()->name = conv.output()->name + suffix;
    heads.at(kind) = half.output();
  }
  Values runs;
  std::array<int64_t, 2> taken{};
  for (auto first = is_box.begin(); first != is_box.end();) {
    const auto next = std::find(first, is_box.end(), !*first);
    int64_t& start = taken.at(*first ? 1 : 0);
    runs.push_back(build.narrow(heads.at(*first ? 1 : 0), 1, start, start + (next - first)));
    start += next - first;
    first = next;
  }
  conv.output()->replace_uses_with(build.concat(runs, 1));
}

}  // namespace

void separate_boxes_from_scores(Model& model) {
  const Regions regions(model);
  const ValueSet box_sources = sources_of_boxes(regions, model.graph());
  std::vector<std::pair<Node*, std::vector<bool>>> mixed;
  for (const Regions::Stage& stage : regions.stages()) {
    for (Value* head : stage.is_network ? stage.outputs : Values{}) {
      Node* conv = head->producer_if(Op::Conv);
      const auto is_host = [&](const Use& use) {
        return use.node->op() == Op::Return || regions.role_of(*use.node) == NodeRole::Host;
      };
      if (!conv || conv->get_int("group") != 1 || !head->sizes() || !conv->input(1)->constant() ||
          (conv->input(2) && !conv->input(2)->constant()) || !std::ranges::all_of(head->uses(), is_host))
        continue;
      std::vector<bool> is_box = decoded_channels(regions, box_sources, head);
      if (std::ranges::adjacent_find(is_box, std::not_equal_to{}) != is_box.end())
        mixed.emplace_back(conv, std::move(is_box));
    }
  }
  Builder build(model);
  for (const auto& [conv, is_box] : mixed) separate(build, *conv, is_box);
  model.graph().remove_dead_code();
}

}  // namespace onnxcut
