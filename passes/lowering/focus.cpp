// The strided Slices and the Concat of YOLOv5's Focus and Swin's patch merging, as Transposes.
#include <algorithm>
#include <map>

#include "lowering/rewrites.h"
#include "onnxcut/ops/views.h"
#include "opset/decompose/extent.h"

namespace onnxcut::lowering {
namespace {

/// source[offset::step] along some axes, and the whole of the others.
struct Lattice {
  Value* source;
  std::map<int64_t, int64_t> steps, offsets;  ///< By axis.
};

/// Exporters write one Slice for each axis, so it looks through several.
Lattice lattice_of(Value* part) {
  Lattice lattice{part};
  while (const Node* slice = lattice.source->producer_if(Op::Slice)) {
    Lattice next = lattice;
    next.source = slice->input(0);
    const std::optional<SliceOperands> operands = slice_operands_of(*slice);
    if (!operands || !operands->starts || !operands->ends || !next.source->shape()) break;
    for (size_t i = 0; i < operands->axes.size(); ++i) {
      const int64_t axis = operands->axes[i], step = operands->steps[i];
      const int64_t offset = (*operands->starts)[i].constant().value_or(-1);
      const Dim& end = (*operands->ends)[i];
      const bool reaches_end = provably_le((*next.source->shape())[axis], end) || provably_le(INT32_MAX, end);
      if (offset < 0 || offset >= step || !reaches_end || next.steps.contains(axis)) return lattice;
      if (step == 1) continue;
      next.steps[axis] = step;
      next.offsets[axis] = offset;
    }
    lattice = next;
  }
  return lattice;
}

struct Focus {
  Value* source;
  std::vector<std::pair<int64_t, int64_t>> steps;  ///< Axis and step; the one whose offset changes fastest first.
};

/// A Concat of all lattices of one tensor, whose offsets count up like the digits of a number.
std::optional<Focus> focus_of(const Node& concat) {
  const std::optional<int64_t> joined_axis = concat.op() == Op::Concat ? axis_of(concat) : std::nullopt;
  if (!joined_axis || !concat.input(0)->producer_if(Op::Slice)) return std::nullopt;
  std::vector<Lattice> parts;
  for (Value* input : concat.inputs()) parts.push_back(lattice_of(input));
  const Lattice& first = parts.front();
  Focus focus{first.source};
  int64_t period = 1;
  while (period < std::ssize(parts)) {
    const auto& offsets = parts[period].offsets;
    const auto moved = std::ranges::find_if(offsets, [](const auto& entry) { return entry.second == 1; });
    if (moved == offsets.end() || moved->first == joined_axis || !first.steps.contains(moved->first))
      return std::nullopt;
    const int64_t step = first.steps.at(moved->first);
    // A symbolic size is a multiple of the step whenever the Concat can run.
    if (step > std::ssize(parts) || (*first.source->shape())[moved->first].constant().value_or(0) % step != 0)
      return std::nullopt;
    focus.steps.emplace_back(moved->first, step);
    period *= step;
  }
  if (period != std::ssize(parts) || focus.steps.empty() || focus.steps.size() != first.steps.size())
    return std::nullopt;
  for (int64_t i = 0; i < period; ++i) {
    if (parts[i].source != first.source || parts[i].steps != first.steps) return std::nullopt;
    int64_t digits = i;
    for (const auto& [axis, step] : focus.steps) {
      if (parts[i].offsets.at(axis) != digits % step) return std::nullopt;
      digits /= step;
    }
  }
  return focus;
}

}  // namespace

bool is_focus(const Node& concat) { return focus_of(concat).has_value(); }

bool feeds_only_focus(const Node& slice) {
  const auto is_part = [](const Use& use) {
    if (use.node->op() != Op::Slice) return is_focus(*use.node);
    return use.index == 0 && feeds_only_focus(*use.node);
  };
  return lattice_of(slice.output()).source != slice.output() && std::ranges::all_of(slice.output()->uses(), is_part);
}

Replacement lower_focus(Node& concat, Builder& build) {
  using namespace decompose;
  const std::optional<Focus> focus = focus_of(concat);
  if (!focus) return no_match;
  const int64_t to = axis_of(concat).value();
  Value* x = focus->source;
  Extents sizes = extents_of(x);
  const auto between = [&](int64_t first, int64_t end) {
    return product_of({sizes.begin() + first, sizes.begin() + end});
  };
  // Each Transpose takes the offset within a step to the front of the joined axis.
  for (const auto& [from, step] : focus->steps) {
    sizes[from] = sizes[from] / step;
    const Extents blocks =
        to < from ? Extents{between(0, to), between(to, from + 1), step, between(from + 1, std::ssize(sizes))}
                  : Extents{between(0, from + 1), step, between(from + 1, to), between(to, std::ssize(sizes))};
    x = build.transpose(reshape(build, x, blocks), {0, 2, 1, 3});
    sizes[to] = sizes[to] * step;
  }
  return reshape(build, x, sizes);
}

}  // namespace onnxcut::lowering
