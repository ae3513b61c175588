// Computes a node at a lower rank, by merging the axes that it treats alike. The result is reshaped to its old shape,
// and that Reshape goes once its consumers have been lowered too.
#include <algorithm>

#include "analysis/look_through.h"
#include "lowering/rewrites.h"
#include "lowering/shapes.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"
#include "opset/decompose/extent.h"

namespace onnxcut::lowering {
namespace {

using decompose::Extent;
using decompose::Extents;

/// Whether a Reshape can give this shape from a constant, in which -1 stands for the one symbolic size.
bool has_constant_target(const Value* x) {
  if (!x->shape() || std::ranges::count(*x->shape(), Dim(0)) > 0) return false;
  return std::ranges::count(*x->shape(), false, &Dim::is_constant) <= 1;
}

/// Reshapes the source of `x`, skipping earlier Reshapes, whose rank may be too high.
Value* reshaped(Builder& build, Value* x, const Ints& sizes) {
  return build.reshape(look_through(x, Through::Reshapes), sizes);
}

Value* regrouped(Builder& build, Value* x, const Extents& sizes) {
  return decompose::reshape(build, look_through(x, Through::Reshapes), sizes);
}

/// [all before the axis, the axis, all after it]
Value* around_axis(Builder& build, Value* x, int64_t axis) {
  const Ints sizes = *x->sizes();
  return reshaped(build, x, {element_count({sizes.begin(), sizes.begin() + axis}), sizes[axis], -1});
}

Value* transposed(Builder& build, const Node& node, int64_t max_rank) {
  // Axes of size 1 do not matter, and axes that stay next to each other move as one block.
  const Extents sizes = decompose::extents_of(node.input(0));
  const auto is_one = [](const Extent& size) { return size.dim() == 1; };
  Ints order = permutation_of(node).value();
  std::erase_if(order, [&](int64_t axis) { return is_one(sizes[axis]); });
  struct Block {
    int64_t first_axis, last_axis;
    Extent size;
  };
  std::vector<Block> wanted;
  for (const int64_t axis : order) {
    const bool continues = !wanted.empty() && wanted.back().last_axis < axis &&
                           std::all_of(sizes.begin() + wanted.back().last_axis + 1, sizes.begin() + axis, is_one);
    if (!continues) wanted.push_back({axis, axis, 1});
    wanted.back().last_axis = axis;
    wanted.back().size = wanted.back().size * sizes[axis];
  }
  std::vector<Block> blocks = wanted;
  std::ranges::sort(blocks, {}, &Block::first_axis);
  const auto place_of = [&](const Block& block) {
    return std::ranges::find(blocks, block.first_axis, &Block::first_axis) - blocks.begin();
  };
  const auto size_between = [&](int64_t from, int64_t to) {
    Extent size = 1;
    for (int64_t i = from; i < to; ++i) size = size * blocks[i].size;
    return size;
  };

  Value* x = node.input(0);
  if (std::ssize(blocks) <= max_rank) {
    Extents merged;
    Ints permutation;
    for (const Block& block : blocks) merged.push_back(block.size);
    for (const Block& block : wanted) permutation.push_back(place_of(block));
    return build.transpose(regrouped(build, x, merged), permutation);
  }
  if (max_rank < 4) return nullptr;
  // A Transpose of rank 4 brings one block at a time to its place.
  for (int64_t place = 0; place < std::ssize(wanted); ++place) {
    const int64_t from = place_of(wanted[place]);
    if (from == place) continue;
    x = regrouped(build, x,
                  {size_between(0, place), size_between(place, from), blocks[from].size,
                   size_between(from + 1, std::ssize(blocks))});
    x = build.transpose(x, {0, 2, 1, 3});
    std::rotate(blocks.begin() + place, blocks.begin() + from, blocks.begin() + from + 1);
  }
  return x;
}

/// Neighbouring axes merge where the same operands broadcast along both.
Value* elementwise(Builder& build, const Node& node, int64_t max_rank) {
  const Ints result = *node.output()->sizes();
  const int64_t rank = std::ssize(result);
  Values inputs = node.inputs();
  std::vector<Ints> merged(inputs.size());
  std::vector<bool> previous;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (result[axis] == 1) continue;
    std::vector<bool> spans;
    for (const Value* input : inputs) {
      spans.push_back(input && *input->rank() >= rank - axis && size_of(input, axis - rank) > 1);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (spans != previous) merged[i].push_back(1);
      if (spans[i]) merged[i].back() *= result[axis];
    }
    previous = spans;
  }
  if (std::ssize(merged[0]) > max_rank) return nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && inputs[i]->rank() > 0) inputs[i] = reshaped(build, inputs[i], merged[i]);
  }
  return build.copy(node, inputs).output();
}

/// For an operator that works along one axis, or along one after the other.
Value* along_axes(Builder& build, const Node& node) {
  Value* x = node.input(0);
  if (node.op() == Op::Concat) {
    Values parts = node.inputs();
    for (Value*& part : parts) part = around_axis(build, part, axis_of(node).value());
    return build.concat(parts, 1);
  }
  if (node.op() == Op::Gather) {
    return build.gather(around_axis(build, x, axis_of(node).value()), reshaped(build, node.input(1), {-1}), 1);
  }
  if (node.is({Op::Softmax, Op::LogSoftmax}) && build.opset() >= 13) {
    return build.op(node.op(), {around_axis(build, x, axis_of(node).value())}, {{"axis", int64_t{1}}});
  }
  Ints sizes = *x->sizes();
  if (const auto ranges = node.op() == Op::Slice ? slice_ranges_of(node) : std::nullopt) {
    for (const SliceRange& range : *ranges) {
      const int64_t start = range.start.constant().value(), count = range.count.constant().value();
      const int64_t end = start + (count - 1) * range.step + (range.step > 0 ? 1 : -1);
      x = build.slice(around_axis(build, x, range.axis), {start}, {end < 0 ? INT64_MIN : end}, {1}, {range.step});
      sizes[range.axis] = count;
      x = build.reshape(x, sizes);
    }
    return x;
  }
  // These reductions may take their axes one at a time.
  const bool is_separable = node.is({Op::ReduceMax, Op::ReduceMin, Op::ReduceProd, Op::ReduceSum});
  const std::optional<Ints> axes = is_reduction(node.op()) ? axes_of(node) : std::nullopt;
  if (!axes || axes->empty() || (axes->size() > 1 && !is_separable)) return nullptr;
  for (const int64_t axis : *axes) {
    sizes[axis] = 1;
    x = build.reshape(build.reduce(node.op(), around_axis(build, x, axis), {1}, true), sizes);
  }
  return x;
}

}  // namespace

Replacement limit_rank(Node& node, Builder& build, const LoweringOptions& options) {
  // Reshapes and Transposes, of which window partitions and channel shuffles consist, may have one symbolic size.
  const bool only_moves = is_reshaping(node.op()) || (node.op() == Op::Transpose && has_constant_target(node.input(0)));
  if (!only_moves && !inputs_have_elements(node)) return no_match;
  if (node.op() == Op::Split) return lower_split(node, build);
  if (!node.output() || !(only_moves ? has_constant_target(node.output()) : has_elements(node.output())))
    return no_match;
  Value* result = nullptr;
  if (is_reshaping(node.op())) {
    const Node* source = node.input(0)->producer();
    if (source && is_reshaping(source->op())) result = node.input(0);
  } else if (node.op() == Op::Transpose) {
    result = transposed(build, node, options.max_rank);
  } else if (is_elementwise(node.op())) {
    result = elementwise(build, node, options.max_rank);
  } else if (options.max_rank >= 3) {
    result = along_axes(build, node);
  }
  return result ? regrouped(build, result, decompose::extents_of(node.output())) : nullptr;
}

}  // namespace onnxcut::lowering
