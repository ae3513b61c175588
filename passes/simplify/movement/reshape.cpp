// Chains of Reshape, Flatten, Squeeze and Unsqueeze, and the nodes that can do their work as well.

#include <algorithm>

#include "onnxcut/ops/views.h"
#include "onnxcut/rewrite/rewriter.h"
#include "ops/traits.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/movement/pick.h"
#include "simplify/movement/reshaping.h"
#include "simplify/rebuild.h"

namespace onnxcut {
namespace movement {
namespace {

/// Whether a Reshape's target means the same for `x` as for its own input, though a 0 copies a size from either.
bool target_also_fits(const Node& reshape, const Value& x) {
  if (reshape.get_int("allowzero") != 0) return true;
  const auto& entries = reshape.input(1)->facts.elements;
  if (!entries) return false;
  const auto size_at = [](const Value& value, size_t axis) {
    return value.shape() && axis < value.shape()->size() ? std::optional(value.shape()->at(axis)) : std::nullopt;
  };
  const bool has_rest = std::ranges::count(*entries, Dim(-1)) > 0;
  for (size_t axis = 0; axis < entries->size(); ++axis) {
    const Dim& entry = (*entries)[axis];
    const auto copied = size_at(*reshape.input(0), axis);
    const bool fails_if_zero = has_rest && copied == entry;
    if (!provably_ne(entry, 0) && !fails_if_zero && !(copied && copied == size_at(x, axis))) return false;
  }
  return true;
}

/// Up to opset 12 ONNX Runtime fuses attention, but only if the mask is unsqueezed at 1 and then at 2.
bool spells_attention_mask(const Node& inner, const Node& outer, int64_t opset) {
  if (opset > 12 || inner.op() != Op::Unsqueeze || outer.op() != Op::Unsqueeze || inner.get_ints("axes") != Ints{1} ||
      outer.get_ints("axes") != Ints{2}) {
    return false;
  }
  const Value* value = outer.output();
  for (const Op op : {Op::Cast, Op::Sub, Op::Mul, Op::Add, Op::Softmax}) {
    const auto use = std::ranges::find(value->uses(), op, [](const Use& other) { return other.node->op(); });
    if (use != value->uses().end()) {
      value = use->node->output();
    } else if (op != Op::Cast) {
      return false;
    }
  }
  return true;
}

Replacement merge_reshapes(Node& outer, Rewriter& build) {
  const Node* inner = reshaper_of(outer.input(0));
  if (!inner || spells_attention_mask(*inner, outer, build.opset())) return no_match;
  Value* x = inner->input(0);
  if (const auto way = x->shape() ? reshaping_like(*x->shape(), outer) : std::nullopt) return way->apply(build, x);
  if (outer.op() != Op::Reshape || !outer.input(1) || !target_also_fits(outer, *x)) return no_match;
  return build.copy(outer, {x, outer.input(1)}).output();
}

Replacement constant_reshape_target(Node& reshape, Rewriter& build) {
  Value* x = reshape.input(0);
  if (!reshape.input(1) || reshape.input(1)->constant()) return no_match;
  // A target that the caller can override or supply stays in force.
  if (reshape.input(1)->is_input()) return no_match;
  const auto way = x->shape() ? reshaping_like(*x->shape(), reshape) : std::nullopt;
  return way ? way->apply(build, x) : nullptr;
}

Replacement reshape_into_reduction(Node& reshaper, Rewriter& build) {
  const Node* reduction = reshaper.input(0)->producer();
  if (!reduction || !reshaper.input(0)->has_one_consumer() || !reshaper.output()->shape()) return no_match;
  std::optional<Ints> axes;
  if (is_reduction(reduction->op())) {
    axes = axes_of(*reduction);
  } else if (const auto axis = reduction->is({Op::ArgMax, Op::ArgMin}) ? axis_of(*reduction) : std::nullopt) {
    axes = Ints{*axis};
  }
  if (!axes || !reduction->input(0)->shape()) return no_match;

  const bool keep = reduction->get_int("keepdims") == 0;
  Shape other;
  for (int64_t axis = 0; axis < reduction->input(0)->rank(); ++axis) {
    const bool reduced = std::ranges::binary_search(*axes, axis);
    if (keep || !reduced) other.push_back(reduced ? 1 : reduction->input(0)->shape()->at(axis));
  }
  if (other != *reshaper.output()->shape()) return no_match;
  const Attributes attributes = with_attribute(reduction->attributes(), {"keepdims", int64_t{keep}});
  return build.op(reduction->op(), reduction->inputs(), attributes);
}

Replacement reshape_into_gather(Node& reshaper, Rewriter& build) {
  Value* picked = reshaper.input(0);
  const Shape* wanted = reshaper.output()->shape();
  if (!picked->producer() || !picked->has_one_consumer() || !wanted || spells_position_ids(reshaper)) return no_match;
  if (auto pick = picked->producer_if(Op::Split) ? std::nullopt : pick_of(picked); pick && pick->count == 1) {
    pick->drops_axis = !pick->drops_axis;
    if (pick->can_take() && pick->shape() == *wanted) return pick->take(build);
  }

  // Or the indices take the shape, where that costs nothing.
  const Node* gather = picked->producer_if(Op::Gather);
  const auto axis = gather ? axis_of(*gather) : std::nullopt;
  if (!axis || !gather->input(0)->shape()) return no_match;
  const Shape& data = *gather->input(0)->shape();
  const int64_t trailing = std::ssize(data) - *axis - 1;
  if (std::ssize(*wanted) < *axis + trailing || !std::equal(data.begin(), data.begin() + *axis, wanted->begin()) ||
      !std::equal(data.end() - trailing, data.end(), wanted->end() - trailing)) {
    return no_match;
  }
  const Shape middle(wanted->begin() + *axis, wanted->end() - trailing);
  Value* indices = gather->input(1);
  if (!indices->shape() || product(*indices->shape()) != product(middle)) return no_match;
  if (const Tensor* tensor = indices->constant(); tensor && (indices->has_one_consumer() || tensor->size() <= 64)) {
    const auto sizes = constants(middle);
    return sizes ? build.gather(gather->input(0), build.constant(tensor->reshaped(*sizes)), *axis) : nullptr;
  }
  Value* original = before_reshaping(indices);
  const bool free =
      original != indices && original->shape() && (indices->has_one_consumer() || *original->shape() == middle);
  Value* reshaped = free ? reshape_to(build, original, middle) : nullptr;
  return reshaped ? build.gather(gather->input(0), reshaped, *axis) : nullptr;
}

Replacement reshape_into_concat(Node& reshaper, Rewriter& build) {
  const Node* concat = reshaper.input(0)->producer_if(Op::Concat);
  if (!concat || !reshaper.input(0)->has_one_consumer()) return no_match;
  const Shape* from = concat->output()->shape();
  const Shape* to = reshaper.output()->shape();
  const auto old_axis = axis_of(*concat);
  if (!from || !to || !old_axis) return no_match;
  const auto groups = axis_groups(*from, *to);
  const auto group = std::ranges::find(groups, Ints{*old_axis}, &AxisGroup::from);
  if (group == groups.end() || group->to.size() != 1) return no_match;

  int added = -1;
  std::vector<Reshaping> ways;
  for (Value* part : concat->inputs()) {
    const Value* original = before_reshaping(part);
    if (!part->shape() || !original->shape()) return no_match;
    Shape shape = *to;
    shape[group->to[0]] = part->shape()->at(*old_axis);
    const auto way = reshaping(*original->shape(), shape);
    if (!way) return no_match;
    ways.push_back(*way);
    added += way->nodes() - (original != part && part->has_one_consumer() ? 1 : 0);
  }
  if (added >= 0) return no_match;
  Values parts;
  for (size_t i = 0; i < ways.size(); ++i) parts.push_back(ways[i].apply(build, before_reshaping(concat->input(i))));
  return build.concat(parts, group->to[0]);
}

/// The statistics are over all axes after the second, however those are cut.
Replacement drop_reshapes_around_norm(Node& reshaper, Rewriter& build) {
  const Node* norm = reshaper.input(0)->producer_if(Op::InstanceNormalization);
  if (!norm || !reshaper.input(0)->has_one_consumer() || !reshaper_of(norm->input(0))) return no_match;
  Value* x = before_reshaping(norm->input(0));
  const Shape* outer = x->shape();
  const Shape* inner = norm->input(0)->shape();
  if (!outer || !inner || outer->size() < 3 || inner->size() < 3 || x->facts.type != reshaper.output()->facts.type ||
      !std::equal(outer->begin(), outer->begin() + 2, inner->begin())) {
    return no_match;
  }
  return build.copy(*norm, {x, norm->input(1), norm->input(2)}).output();
}

}  // namespace
}  // namespace movement

Rules reshape_rules() {
  using namespace movement;
  return {
      {"merge_reshapes", "Reshape(Reshape(x, a), b) = Reshape(x, b), and likewise Flatten, Squeeze and Unsqueeze",
       reshaping_ops, merge_reshapes},
      {"constant_reshape_target",
       "Reshape(x, computed sizes) = Reshape(x, numbers, 0 and -1)",
       {Op::Reshape},
       constant_reshape_target},
      {"reshape_into_reduction", "Unsqueeze(Reduce(x, keepdims=0)) = Reduce(x, keepdims=1), and the reverse",
       reshaping_ops, reshape_into_reduction},
      {"reshape_into_gather", "Reshape(Gather(x, i)) = Gather(x, Reshape(i)); Squeeze(x[k:k+1]) = x[k]", reshaping_ops,
       reshape_into_gather},
      {"reshape_into_concat", "Reshape(Concat(Reshape(a), Reshape(b))) = Concat(Reshape(a), Reshape(b))", reshaping_ops,
       reshape_into_concat},
      {"drop_reshapes_around_norm", "Reshape(InstanceNorm(Reshape(x, [n, c, -1])), shape of x) = InstanceNorm(x)",
       reshaping_ops, drop_reshapes_around_norm},
  };
}

}  // namespace onnxcut
