#include "edit/interface/derive_sizes.h"

#include <algorithm>

#include "analysis/walks.h"
#include "edit/interface/regrouping.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut {
namespace {

/// A count up to this that no tensor has as a size repeats elements, as in upsampling.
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

class SizeDeriver {
 public:
  SizeDeriver(Model& model, const Counterparts& counterparts)
      : model_(model), counterparts_(counterparts), data_(data_values(model)), regrouping_(keeps_width()) {}

  DerivedSizes run() && {
    for (const Value* input : required_inputs(model_)) remember(input);
    for (Node* node : model_.graph().nodes()) {
      infer_again(*node);
      if (node->is({Op::Expand, Op::Flatten, Op::Reshape, Op::Resize}) && data_.contains(node->input(0))) derive(*node);
      for (const Value* result : results_of(*node)) remember(result);
    }
    result_.doubt = find_doubt();
    return std::move(result_);
  }

 private:
  std::optional<std::string> find_doubt() const {
    for (auto guess = guesses_.begin(); guess != guesses_.end(); ++guess) {
      ValueSet visited;
      const ValueSet unproven = downstream_of(model_.graph(), {guess, guesses_.end()});
      if (!meets_proven_tensor(*guess, unproven, visited) && !restores_input_size(*(*guess)->producer()))
        return describe(*(*guess)->producer()) + " has sizes that may be fixed, or may follow the input's";
    }
    // After an adaptive pool, the old sizes are the right ones.
    const ValueSet sources = upstream_of(grown_);
    for (const Node* node : model_.graph().nodes()) {
      if (sources.contains(node->output()) && may_be_adaptive(*node) && !changes_of(node->output()).empty())
        return describe(*node) + " may have been an adaptive pool, whose result has a fixed size";
    }
    return std::nullopt;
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

  /// Its changed axes, whatever their order.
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
      if (const std::optional<Ints> sizes = spread_sizes(node, *input, *old)) set_sizes(node, *old, *sizes);
      return;
    }
    const std::optional<Regrouping::Sizes> found = regrouping_.new_sizes(*input, *old, is_expanded(node.output()));
    if (found && node.op() == Op::Reshape && (found->is_only_reading || node.output()->sizes() == found->sizes))
      set_sizes(node, *old, found->sizes);
  }

  /// Whether each consumer repeats it along all its axes of size 1, but for leading ones.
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
  std::optional<Ints> spread_sizes(const Node& node, Lengths input, const Ints& old) const {
    if (node.attribute("axes") || node.get_string("keep_aspect_ratio_policy", "stretch") != "stretch")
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
    std::set<Ints> candidates;
    for (const Lengths& other : earlier_) {
      if (other.size() == old.size() && with_made(sizes_at(other, &Length::old)) == with_made(old))
        candidates.insert(with_made(sizes_at(other, &Length::now)));
    }
    if (candidates.size() == 1) return *candidates.begin();
    const bool repeats = std::ranges::all_of(made, [&](int64_t axis) { return is_repeat_count(old[axis]); });
    return candidates.empty() && node.op() == Op::Expand && repeats ? std::optional(with_made(old)) : std::nullopt;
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
    if (grows && node.op() != Op::Reshape && !is_forced) guesses_.push_back(node.output());
  }

  /// Whether it is combined with a tensor whose sizes are beyond doubt, so that no other sizes would run.
  bool meets_proven_tensor(const Value* value, const ValueSet& unproven, ValueSet& visited) const {
    const std::multiset<Length> changes = changes_of(value);
    const auto is_proven = [&](const Value* other) {
      return !unproven.contains(other) && changes_of(other) == changes;
    };
    return visited.insert(value).second && std::ranges::any_of(value->uses(), [&](const Use& use) {
             const Node& node = *use.node;
             if (!node.output() || node.is({Op::Expand, Op::Resize}) || changes_of(node.output()) != changes)
               return false;
             const bool combines = is_broadcasting(node.op()) || node.op() == Op::Concat;
             return (combines && std::ranges::any_of(node.inputs(), is_proven)) ||
                    meets_proven_tensor(node.output(), unproven, visited);
           });
  }

  /// Whether it enlarges a tensor to the size of an input, as a segmentation head does. Where that was by a whole
  /// factor, the factor must give the same.
  bool restores_input_size(const Node& node) const {
    const std::multiset<Length> changes = changes_of(node.output());
    const auto is_as_large = [&](const Value* input) { return changes_of(input) == changes; };
    const Lengths from = lengths_of(node.input(0)).value(), to = lengths_of(node.output()).value();
    const auto is_plain_enlargement = [](Length a, Length b) {
      if (!b.changes()) return !a.changes();
      return a.old < b.old && (!a.changes() || b.old % a.old != 0 || b.old / a.old * a.now == b.now);
    };
    return std::ranges::any_of(required_inputs(model_), is_as_large) &&
           std::ranges::equal(from, to, is_plain_enlargement);
  }

  Model& model_;
  const Counterparts& counterparts_;
  ValueSet data_;
  Regrouping regrouping_;
  std::set<Lengths> earlier_;  ///< The shapes of the tensors so far.
  Values grown_;               ///< The results whose sizes were changed, in order.
  Values guesses_;             ///< Those of them that took an earlier tensor's sizes.
  DerivedSizes result_;
};

}  // namespace

DerivedSizes derive_sizes(Model& resized, const Counterparts& counterparts) {
  return SizeDeriver(resized, counterparts).run();
}

}  // namespace onnxcut
