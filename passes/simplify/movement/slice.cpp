// Slices, Splits and Gathers by constants: of each other, of a Concat or a Pad, and side by side.

#include <algorithm>

#include "onnxcut/ops/views.h"
#include "onnxcut/passes/simplify.h"
#include "onnxcut/rewrite/rewriter.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/movement/pick.h"
#include "simplify/operands.h"

namespace onnxcut {
namespace movement {
namespace {

Replacement merge_picks(Node& node, Rewriter& build) {
  const auto inner = pick_of(node.input(0));
  if (!inner) return no_match;
  return replace_picks(node, [&](const Pick& outer) {
    const auto both = compose(*inner, outer);
    // A list of positions is slower than the two Slices.
    return both && both->can_take() && (both->step > 0 || !inner->list.empty()) ? both->take(build) : nullptr;
  });
}

/// A Slice's operands, where all are numbers and the axes can be told apart.
struct Bounds {
  Ints starts, ends, axes, steps;
};

std::optional<Bounds> bounds_of(const Node& slice) {
  const auto operands = slice.op() == Op::Slice ? slice_operands_of(slice) : std::nullopt;
  if (!operands || !operands->starts || !operands->ends) return std::nullopt;
  const auto starts = constants(*operands->starts);
  const auto ends = constants(*operands->ends);
  if (!starts || !ends || std::ranges::any_of(operands->axes, [](int64_t axis) { return axis < 0; })) {
    return std::nullopt;
  }
  return Bounds{*starts, *ends, operands->axes, operands->steps};
}

/// Unlike `merge_picks`, this needs no sizes, and takes many axes at once.
Replacement merge_slices(Node& outer, Rewriter& build) {
  const Node* inner = outer.input(0)->producer_if(Op::Slice);
  auto merged = inner ? bounds_of(*inner) : std::nullopt;
  const auto second = merged ? bounds_of(outer) : std::nullopt;
  if (!second || !all_consumers(outer.input(0), [](const Node& consumer) { return bounds_of(consumer).has_value(); })) {
    return no_match;
  }
  for (size_t i = 0; i < second->axes.size(); ++i) {
    const size_t at = std::ranges::find(merged->axes, second->axes[i]) - merged->axes.begin();
    if (at == merged->axes.size()) {
      merged->starts.push_back(second->starts[i]);
      merged->ends.push_back(second->ends[i]);
      merged->axes.push_back(second->axes[i]);
      merged->steps.push_back(second->steps[i]);
      continue;
    }
    const int64_t offset = merged->starts[at];
    int64_t& end = merged->ends[at];
    const auto is_position = [](int64_t bound) { return bound >= 0 && bound < INT32_MAX; };
    if (merged->steps[at] != 1 || second->steps[i] < 1 || !is_position(offset) || !is_position(second->starts[i])) {
      return no_match;
    }
    if (is_position(second->ends[i]) && end >= 0) {
      end = std::min(end, offset + second->ends[i]);
    } else if (second->ends[i] < 0 && end == unbounded) {
      end = second->ends[i];
    } else if (second->ends[i] != unbounded) {
      return no_match;
    }
    merged->starts[at] += second->starts[i];
    merged->steps[at] = second->steps[i];
  }
  if (std::ranges::count(merged->steps, 1) == std::ssize(merged->steps)) merged->steps.clear();
  return build.slice(inner->input(0), merged->starts, merged->ends, merged->axes, merged->steps);
}

/// `pick` from the part that lies at `offset` in its source, if it reads nothing else.
std::optional<Pick> pick_within(Pick pick, Value* part, const Dim& offset) {
  const Dim& size = part->shape()->at(pick.axis);
  Dim lowest = pick.start;
  Dim highest = pick.start + (pick.count - 1) * pick.step;
  if (pick.step < 0) std::swap(lowest, highest);
  if (!pick.list.empty()) {
    if (!offset.is_constant()) return std::nullopt;
    lowest = std::ranges::min(pick.list);
    highest = std::ranges::max(pick.list);
    for (int64_t& position : pick.list) position -= *offset.constant();
  }
  if (!provably_le(offset, lowest) || !provably_lt(highest, offset + size)) return std::nullopt;
  pick.source = part;
  pick.start = pick.start - offset;
  return pick.can_take() ? std::optional(pick) : std::nullopt;
}

Replacement pick_from_concat(Node& node, Rewriter& build) {
  const Node* concat = node.input(0)->producer_if(Op::Concat);
  const auto axis = concat ? axis_of(*concat) : std::nullopt;
  if (!axis || !std::ranges::all_of(concat->inputs(), &Value::shape)) return no_match;
  const Values& parts = concat->inputs();
  Shape offsets = {0};  // Filled on first need: sums of many symbolic sizes are costly.

  // A Split makes way for whole parts only: cutting each anew would take more nodes.
  const bool alone = node.outputs().size() == 1;
  return replace_picks(node, [&](const Pick& pick) -> Value* {
    if (pick.axis != *axis) return nullptr;
    for (size_t i = offsets.size() - 1; i < parts.size(); ++i)
      offsets.push_back(offsets[i] + parts[i]->shape()->at(*axis));
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto within = pick_within(pick, parts[i], offsets[i]);
      if (within && (alone || within->is_whole())) return within->take(build);
    }
    const auto first = std::ranges::find(offsets, pick.start);
    const auto last = std::find(first, offsets.end(), pick.start + pick.count);
    if (!alone || !pick.is_run() || last == offsets.end() || last - first < 2) return nullptr;
    return build.concat({parts.begin() + (first - offsets.begin()), parts.begin() + (last - offsets.begin())}, *axis);
  });
}

Replacement take_concat_apart(Node& node, Rewriter& build) {
  const auto takes_apart = [](const Node& consumer) {
    return consumer.is({Op::Slice, Op::Split, Op::Shape}) ||
           (consumer.op() == Op::Gather && pick_of(consumer.output()));
  };
  return node.input(0)->producer_if(Op::Concat) && all_consumers(node.input(0), takes_apart)
             ? pick_from_concat(node, build)
             : no_match;
}

/// Ties go to the lower index, so the first few of a sorted result are the best few.
Replacement slice_of_top_k(Node& top_k, Rewriter& build, bool minds_nan) {
  const auto axis = axis_of(top_k);
  if (!axis || top_k.get_int("sorted") == 0 || !top_k.input(1)) return no_match;
  std::optional<int64_t> count;
  Values slices;
  for (const Value* output : top_k.outputs()) {
    for (const Use& use : output->uses()) {
      const auto pick = use.node->op() == Op::Slice && use.index == 0 ? pick_of(use.node->output()) : std::nullopt;
      if (!pick || pick->axis != *axis || !pick->is_run() || pick->start != 0 || !(pick->count.constant() > 0) ||
          (count && count != pick->count.constant())) {
        return no_match;
      }
      count = pick->count.constant();
      slices.push_back(use.node->output());
    }
  }
  if (!count) return no_match;
  if (minds_nan && may_hold_nan(top_k.input(0)))
    return build.decline("where ONNX Runtime's TopK puts a NaN depends on K");
  const Node& fewer = build.copy(top_k, {top_k.input(0), build.ints({*count})});
  for (Value* slice : slices) build.replace(slice, fewer.output(slice->producer()->input(0)->index()));
  return edited;
}

Replacement slice_of_pad(Node& slice, Rewriter& /*build*/) {
  const Node* pad = slice.input(0)->producer_if(Op::Pad);
  if (!pad || !pad->input(0)->shape() || pad->input(0)->facts.type != slice.output()->facts.type) return no_match;
  const auto padding = padding_of(*pad);
  const auto ranges = slice_ranges_of(slice);
  if (!padding || !ranges) return no_match;
  Shape starts(padding->before.size(), 0);
  for (const SliceRange& range : *ranges) {
    if (range.step != 1) return no_match;
    starts.at(range.axis) = range.start;
  }
  return starts == padding->before ? pad->input(0) : nullptr;
}

Replacement split_to_slice(Node& split, Rewriter& build) {
  if (std::ranges::count_if(split.outputs(), is_read) != 1) return no_match;
  return replace_picks(split, [&](const Pick& pick) { return pick.can_take() ? pick.take(build) : nullptr; });
}

/// A run of positions that a Split could give instead.
struct Piece {
  Value* value;
  int64_t axis, start, count;
};

std::optional<Piece> piece_of(const Node& node) {
  if (!node.is({Op::Slice, Op::Gather}) || !node.is_used() || node.output()->facts.elements) return std::nullopt;
  const auto pick = pick_of(node.output());
  if (!pick || pick->drops_axis || !pick->is_run() || !constants({pick->start, pick->count, pick->source_size()})) {
    return std::nullopt;
  }
  return Piece{node.output(), pick->axis, *pick->start.constant(), *pick->count.constant()};
}

Replacement slices_to_split(Node& root, Rewriter& build) {
  Value* x = root.input(0);
  const auto own = piece_of(root);
  // Runtimes split the common types only.
  const bool common = x->dtype() == DType::Float32 || x->dtype() == DType::Int32 || x->dtype() == DType::Int64 ||
                      (build.opset() >= 13 && is_plain(x->dtype()) && x->dtype() != DType::BFloat16);
  if (!own || !common || x->constant() || x->producer_if(Op::DequantizeLinear)) return no_match;
  std::vector<Piece> pieces;
  for (const Use& use : x->uses()) {
    const auto piece = use.index == 0 && &use.node->graph() == &root.graph() ? piece_of(*use.node) : std::nullopt;
    if (!piece || piece->axis != own->axis || piece->count == 0) continue;
    // Fire only on x's first slice; firing on each would be quadratic.
    if (pieces.empty() && use.node != &root) return no_match;
    pieces.push_back(*piece);
  }
  std::ranges::sort(pieces, {},
                    [](const Piece& piece) { return std::tuple(piece.start, piece.count, piece.value->id()); });

  Ints sizes;
  Values replaced;  // Null for a gap.
  int64_t position = 0;
  int64_t wasted = 0;
  const auto skip_to = [&](int64_t next) {
    if (next == position) return;
    sizes.push_back(next - position);
    replaced.push_back(nullptr);
    wasted += next - position;
  };
  for (const Piece& piece : pieces) {
    if (piece.start < position) continue;
    skip_to(piece.start);
    sizes.push_back(piece.count);
    replaced.push_back(piece.value);
    position = piece.start + piece.count;
  }
  const int64_t size = *x->shape()->at(own->axis).constant();
  skip_to(size);
  if (std::ssize(replaced) - std::ranges::count(replaced, nullptr) < 2 || wasted * 3 > size) return no_match;

  const Values parts = build.split(x, own->axis, sizes);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (replaced[i]) build.replace(replaced[i], parts[i]);
  }
  return edited;
}

}  // namespace
}  // namespace movement

Rule top_k_shrinking(bool minds_nan) {
  return {"slice_of_top_k",
          cat("TopK(x, n)[0:k] = TopK(x, k)", minds_nan ? ", where x cannot be NaN" : ""),
          {Op::TopK},
          [minds_nan](Node& top_k, Rewriter& build) { return movement::slice_of_top_k(top_k, build, minds_nan); }};
}

Rules slice_rules() {
  using namespace movement;
  return {
      {"merge_picks",
       "x[a][b] = x[a[b]], for Slice, Split and Gather by constants along one axis",
       {Op::Slice, Op::Gather},
       merge_picks},
      {"merge_slices", "Slice(Slice(x)) = Slice(x), along any axes", {Op::Slice}, merge_slices},
      {"pick_from_concat",
       "Concat(a, b)[positions in b] = b[positions], for Slice, Split and Gather",
       {Op::Slice, Op::Split, Op::Gather},
       take_concat_apart},
      // Late, since another consumer of a part would keep its chain from horizontal fusion.
      {"pick_from_shared_concat",
       "Concat(a, b)[positions in b] = b[positions], where the whole is read too",
       {Op::Slice, Op::Split, Op::Gather},
       pick_from_concat,
       Exactness::BitExact,
       Stage::Late},
      // Where NaN ends up is not defined, and depends on K in practice.
      top_k_shrinking(true),
      {"slice_of_pad", "Pad(x)[the place of x] = x", {Op::Slice}, slice_of_pad},
      {"split_to_slice", "Split(x)[k] = Slice(x), where no other part is read", {Op::Split}, split_to_slice},
      {"slices_to_split",
       "x[0:a], x[a:b], ... = Split(x)",
       {Op::Slice, Op::Gather},
       slices_to_split,
       Exactness::BitExact,
       Stage::Late},
  };
}

}  // namespace onnxcut
