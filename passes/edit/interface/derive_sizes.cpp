#include "edit/interface/derive_sizes.h"

#include <algorithm>
#include <ranges>

#include "analysis/walks.h"
#include "edit/interface/regrouping.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut {
namespace {

/// An Expand to more than this along an axis is not taken for a repeat, as in upsampling.
constexpr int64_t most_repeats = 8;

Ints sizes_at(const Lengths& lengths, int64_t Length::* when) {
  Ints sizes;
  for (const Length& length : lengths) sizes.push_back(length.*when);
  return sizes;
}

/// PyTorch exports an adaptive pool as windows that do not overlap, and an adaptive maximum with `pads` but, unlike a
/// plain one, no `ceil_mode`.
bool may_be_adaptive(const Node& node) {
  const bool is_bare_maximum = node.op() == Op::MaxPool && node.attribute("pads") && !node.attribute("ceil_mode");
  if (node.op() != Op::AveragePool && !is_bare_maximum) return false;
  const std::optional<Window> window = window_of(node);
  return !window || (window->kernel == window->strides && window->pads == Ints(window->pads.size(), 0));
}

/// Whether the node's result may have the same sizes whatever its input's are, as after a crop to another tensor.
bool may_set_sizes(const Node& node) {
  const auto is_computed = [](const Value* operand) { return operand && !operand->constant(); };
  if (node.is({Op::Pad, Op::Slice})) return std::ranges::any_of(node.inputs() | std::views::drop(1), is_computed);
  return node.is({Op::CenterCropPad, Op::Expand, Op::Resize});
}

class SizeDeriver {
 public:
  SizeDeriver(Model& model, const Counterparts& counterparts, const SizeIntents& intents)
      : model_(model),
        counterparts_(counterparts),
        intents_(intents),
        data_(data_values(model)),
        regrouping_(keeps_width()) {}

  DerivedSizes run() && {
    for (const Value* input : required_inputs(model_)) remember(input);
    for (Node* node : model_.graph().nodes()) {
      infer_again(*node);
      if (node->is({Op::Expand, Op::Flatten, Op::Reshape, Op::Resize}) && data_.contains(node->input(0))) derive(*node);
      for (const Value* result : results_of(*node)) remember(result);
    }
    result_.ambiguous = find_ambiguous();
    result_.adaptive_pool = find_adaptive_pool();
    return std::move(result_);
  }

 private:
  std::vector<const Node*> find_ambiguous() const {
    std::vector<const Node*> ambiguous;
    for (auto value = to_prove_.begin(); value != to_prove_.end(); ++value) {
      ValueSet visited;
      const ValueSet unproven = downstream_of(model_.graph(), {value, to_prove_.end()});
      if (!meets_proven_tensor(*value, unproven, visited)) ambiguous.push_back((*value)->producer());
    }
    return ambiguous;
  }

  /// After an adaptive pool, the old sizes are the right ones.
  const Node* find_adaptive_pool() const {
    const ValueSet sources = upstream_of(grown_);
    for (const Node* node : model_.graph().nodes()) {
      if (sources.contains(node->output()) && may_be_adaptive(*node) && !changes_of(node->output()).empty())
        return node;
    }
    return nullptr;
  }

  std::optional<SizeIntent> intent_of(const Node& node) const {
    const auto found = intents_.find(&node);
    return found == intents_.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<Lengths> lengths_of(const Value* value) const {
    const auto counterpart = counterparts_.find(value);
    if (counterpart == counterparts_.end()) return std::nullopt;
    const std::optional<Ints> now = value->sizes(), old = counterpart->second->sizes();
    if (!now || !old || now->size() != old->size()) return std::nullopt;
    Lengths lengths;
    for (size_t axis = 0; axis < now->size(); ++axis) lengths.push_back({(*old)[axis], (*now)[axis]});
    return lengths;
  }

  /// The changed axes of a value, whatever their order.
  std::multiset<Length> changes_of(const Value* value) const {
    const Lengths lengths = lengths_of(value).value_or(Lengths());
    std::multiset<Length> changes;
    std::ranges::copy_if(lengths, std::inserter(changes, changes.end()), &Length::changes);
    return changes;
  }

  bool keeps_width() const {
    constexpr int64_t most_channels = 4;
    return std::ranges::any_of(required_inputs(model_), [this](const Value* input) {
      const Lengths lengths = lengths_of(input).value_or(Lengths());
      const auto are_sides = [](Length a, Length b) { return a.changes() && !b.changes() && b.old > most_channels; };
      return lengths.size() > 3 && std::ranges::adjacent_find(lengths, are_sides) != lengths.end();
    });
  }

  void remember(const Value* value) {
    if (std::optional<Lengths> lengths = data_.contains(value) ? lengths_of(value) : std::nullopt)
      earlier_.insert(std::move(*lengths));
  }

  void infer_again(Node& node) const {
    for (Value* result : results_of(node)) result->facts = {};
    infer_node(model_, node);
  }

  void derive(Node& node) {
    const std::optional<Lengths> input = lengths_of(node.input(0));
    const std::optional<Ints> old = counterparts_.at(node.output())->sizes();
    if (!input || !old) return;
    if (!is_reshaping(node.op())) {
      if (node.op() == Op::Resize && intent_of(node) == SizeIntent::Fixed) {
        // A Resize to the old batch size would interpolate between samples.
        if (input->size() < 3 || !input->front().changes()) result_.growth[&node] = {};
      } else if (const std::optional<Ints> sizes = target_sizes(node, *input, *old)) {
        set_sizes(node, *old, *sizes);
      }
      return;
    }
    const std::optional<Regrouping::Sizes> found = regrouping_.new_sizes(*input, *old, is_expanded(node.output()));
    if (found && node.op() == Op::Reshape && (found->is_unambiguous || node.output()->sizes() == found->sizes))
      set_sizes(node, *old, found->sizes);
  }

  /// Whether each consumer repeats the value along all its axes of size 1, but for leading ones.
  bool is_expanded(const Value* value) const {
    const Value* old = counterparts_.at(value);
    const auto units = [](const Value* x) {
      const Ints sizes = x->sizes().value_or(Ints{0, 1});
      return std::count(std::ranges::find_if(sizes, [](int64_t size) { return size != 1; }), sizes.end(), 1);
    };
    return std::ranges::all_of(old->uses(), [&](const Use& use) {
      return use.node->is({Op::Expand, Op::Tile}) && use.index == 0 && units(use.node->output()) == 0;
    });
  }

  /// For a Resize or an Expand. Axes that it left alone follow the input. The others follow the earlier tensors that
  /// had the same sizes there, if those agree.
  std::optional<Ints> target_sizes(const Node& node, Lengths input, const Ints& old) const {
    if (node.op() == Op::Resize && (node.attribute("axes") || node.get_string("keep_aspect_ratio_policy") != "stretch"))
      return std::nullopt;
    if (old.size() < input.size() || std::ranges::any_of(input, [](Length x) { return x.old == 1 && x.changes(); }))
      return std::nullopt;
    input.insert(input.begin(), old.size() - input.size(), {1, 1});
    Ints made = iota(std::ssize(old));
    std::erase_if(made, [&](int64_t axis) { return input[axis].old == old[axis]; });
    const auto with_made = [&](const Ints& source) {
      Ints sizes = sizes_at(input, &Length::now);
      for (const int64_t axis : made) sizes[axis] = source[axis];
      return sizes;
    };
    if (intent_of(node) == SizeIntent::Fixed) return with_made(old);
    std::set<Ints> candidates;
    for (const Lengths& other : earlier_) {
      if (other.size() == old.size() && with_made(sizes_at(other, &Length::old)) == with_made(old))
        candidates.insert(with_made(sizes_at(other, &Length::now)));
    }
    if (intent_of(node) == SizeIntent::FollowsInput && candidates.size() > 1) candidates.erase(with_made(old));
    if (candidates.size() == 1) return *candidates.begin();
    const bool repeats = node.op() == Op::Expand && has_every_changed_axis(node.input(0)) &&
                         std::ranges::all_of(made, [&](int64_t axis) { return is_repeat_count(old[axis]); });
    return candidates.empty() && repeats ? std::optional(with_made(old)) : std::nullopt;
  }

  /// Where a tensor lacks one of an input's changed axes, as after pooling, an Expand may be restoring that axis.
  bool has_every_changed_axis(const Value* value) const {
    return std::ranges::all_of(required_inputs(model_), [&](const Value* input) {
      return changes_of(value).size() >= changes_of(input).size();
    });
  }

  bool is_repeat_count(int64_t count) const {
    const auto had_it = [count](Length length) { return length.changes() && length.old == count; };
    return count <= most_repeats &&
           std::ranges::none_of(earlier_, [&](const Lengths& other) { return std::ranges::any_of(other, had_it); });
  }

  /// Changes the elements of the operand that spell an old size out, and leaves -1, 0 and what follows a Shape.
  void set_sizes(Node& node, const Ints& old, const Ints& sizes) {
    Value* operand = node.input(sizes_operand(node));
    Ints target = known_ints(operand).value_or(Ints());
    if (target.empty() || target.size() > old.size()) return;
    Ints growth;
    for (size_t i = 0, axis = old.size() - target.size(); i < target.size(); ++i, ++axis) {
      growth.push_back(target[i] == old[axis] ? sizes[axis] - old[axis] : 0);
      target[i] += growth.back();
    }
    const bool grows = growth != Ints(growth.size(), 0);
    // A Resize to the same sizes as before has a fixed target.
    if (!grows && node.op() == Op::Resize) return;
    const auto set_operand = [&](Value* value) {
      node.set_input(sizes_operand(node), value);
      infer_again(node);
    };
    if (grows) set_operand(model_.graph().add_initializer(Tensor::of({std::ssize(target)}, target)));
    if (node.output()->sizes() != sizes) return set_operand(operand);
    result_.growth[&node] = growth;
    if (grows) grown_.push_back(node.output());
    const bool is_forced = node.op() == Op::Expand && changes_of(node.output()) == changes_of(node.input(0));
    if (grows && node.op() != Op::Reshape && !is_forced && !intent_of(node)) to_prove_.push_back(node.output());
  }

  /// Whether the value is combined with a tensor whose sizes are proven, so that no other sizes would run.
  bool meets_proven_tensor(const Value* value, const ValueSet& unproven, ValueSet& visited) const {
    const std::multiset<Length> changes = changes_of(value);
    const auto is_proven = [&](const Value* other) {
      return !unproven.contains(other) && changes_of(other) == changes;
    };
    return visited.insert(value).second && std::ranges::any_of(value->uses(), [&](const Use& use) {
             const Node& node = *use.node;
             if (!node.output() || may_set_sizes(node) || changes_of(node.output()) != changes) return false;
             const bool combines = is_broadcasting(node.op()) || node.op() == Op::Concat;
             return (combines && std::ranges::any_of(node.inputs(), is_proven)) ||
                    meets_proven_tensor(node.output(), unproven, visited);
           });
  }

  Model& model_;
  const Counterparts& counterparts_;
  const SizeIntents& intents_;
  ValueSet data_;
  Regrouping regrouping_;
  std::set<Lengths> earlier_;  ///< The shapes of the tensors so far.
  Values grown_;               ///< The results whose sizes were changed, in order.
  Values to_prove_;            ///< Those of them that took an earlier tensor's sizes, which may be a coincidence.
  DerivedSizes result_;
};

}  // namespace

bool is_exported_as_adaptive(const Node& node) {
  constexpr int64_t first_with_ceil_mode = 10;
  if (!may_be_adaptive(node)) return false;
  if (node.op() == Op::MaxPool) return node.opset() >= first_with_ceil_mode;
  return !node.attribute("pads") && !node.attribute("auto_pad") && !node.attribute("ceil_mode");
}

DerivedSizes derive_sizes(Model& resized, const Counterparts& counterparts, const SizeIntents& intents) {
  return SizeDeriver(resized, counterparts, intents).run();
}

}  // namespace onnxcut
