#include "simplify/movement/reshaping.h"

#include <algorithm>

#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut::movement {
namespace {

/// The axes of size 1 without which `longer` is `shorter`.
std::optional<Ints> extra_unit_axes(const Shape& longer, const Shape& shorter) {
  Ints axes;
  size_t matched = 0;
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

std::optional<Ints> constant_target(const Shape& from, const Shape& to, std::optional<size_t> free_axis) {
  Ints target;
  std::optional<size_t> rest;
  bool may_be_empty = false;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].constant() > 0) {
      target.push_back(*to[axis].constant());
    } else if (axis < from.size() && from[axis] == to[axis]) {
      target.push_back(0);
      may_be_empty |= !provably_lt(0, to[axis]);
    } else if (!rest) {
      target.push_back(-1);
      rest = axis;
    } else {
      return std::nullopt;
    }
  }
  // Nothing can be divided by a size of 0 to find the rest.
  if (rest && may_be_empty && rest != free_axis) return std::nullopt;
  // A size that the inputs decide must not come to depend on the data.
  if (rest && !to[*rest].depends_on(Origin::Data) && to[*rest].depends_on(Origin::Input) &&
      std::ranges::any_of(from, [](const Dim& size) { return size.depends_on(Origin::Data); }))
    return std::nullopt;
  return target;
}

Ints wide_axes(const Shape& dims) {
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

Value* Reshaping::apply(Builder& build, Value* x) const {
  switch (op) {
    case Op::Squeeze: return build.squeeze(x, operand);
    case Op::Unsqueeze: return build.unsqueeze(x, operand);
    case Op::Reshape: return build.reshape(x, operand);
    case Op::Flatten: return build.op(Op::Flatten, {x}, {{"axis", operand[0]}});
    default: return x;
  }
}

std::optional<Reshaping> reshaping(const Shape& from, const Shape& to, std::optional<size_t> free_axis) {
  if (from == to) return Reshaping{};
  if (auto axes = extra_unit_axes(from, to)) return Reshaping{Op::Squeeze, *axes};
  if (auto axes = extra_unit_axes(to, from)) return Reshaping{Op::Unsqueeze, *axes};
  if (auto target = constant_target(from, to, free_axis)) return Reshaping{Op::Reshape, *target};
  const int64_t rank = std::ssize(from);
  for (int64_t axis = 1; to.size() == 2 && axis < rank; ++axis) {
    if (product_of(from, 0, axis) == to[0] && product_of(from, axis, rank) == to[1]) {
      return Reshaping{Op::Flatten, {axis}};
    }
  }
  return std::nullopt;
}

std::optional<Reshaping> reshaping_like(const Shape& from, const Node& reshaper) {
  const Shape* to = reshaper.output()->shape();
  if (!to) return std::nullopt;
  std::optional<size_t> free_axis;
  if (const Value* target = reshaper.op() == Op::Reshape ? reshaper.input(1) : nullptr) {
    const Shape entries = target->facts.elements.value_or(Shape{});
    if (const auto rest = std::ranges::find(entries, Dim(-1)); rest != entries.end()) {
      free_axis = rest - entries.begin();
    }
  }
  return reshaping(from, *to, free_axis);
}

Value* reshape_to(Builder& build, Value* x, const Shape& to) {
  const auto way = x->shape() ? reshaping(*x->shape(), to) : std::nullopt;
  return way ? way->apply(build, x) : nullptr;
}

Node* reshaper_of(const Value* value) {
  Node* node = value->producer();
  return node && node->op() != Op::Identity && is_reshaping(node->op()) ? node : nullptr;
}

Value* before_reshaping(Value* value) {
  const Node* reshaper = reshaper_of(value);
  return reshaper ? reshaper->input(0) : value;
}

std::vector<AxisGroup> axis_groups(const Shape& from, const Shape& to) {
  const Ints from_axes = wide_axes(from);
  const Ints to_axes = wide_axes(to);
  std::vector<AxisGroup> groups;
  auto from_begin = from_axes.begin();
  auto to_begin = to_axes.begin();
  for (auto from_last = from_begin; from_last != from_axes.end(); ++from_last) {
    const Dim size = product_of(from, *from_begin, *from_last + 1);
    const auto closes = [&](int64_t axis) { return product_of(to, *to_begin, axis + 1) == size; };
    const auto to_last = std::find_if(to_begin, to_axes.end(), closes);
    if (to_last == to_axes.end() || size == 0) continue;
    groups.push_back({{from_begin, from_last + 1}, {to_begin, to_last + 1}});
    from_begin = from_last + 1;
    to_begin = to_last + 1;
  }
  if (from_begin != from_axes.end() || to_begin != to_axes.end()) {
    groups.push_back({{from_begin, from_axes.end()}, {to_begin, to_axes.end()}});
  }
  return groups;
}

Dim product_of(const Shape& dims, int64_t begin, int64_t end) {
  return product(Shape(dims.begin() + begin, dims.begin() + end));
}

Shape with_leading_ones(Shape dims, int64_t rank) {
  dims.insert(dims.begin(), std::max<int64_t>(0, rank - std::ssize(dims)), 1);
  return dims;
}

Shape permuted(const Shape& dims, const Ints& permutation) {
  Shape result;
  for (const int64_t axis : permutation) result.push_back(dims.at(axis));
  return result;
}

Ints inverse(const Ints& permutation) {
  Ints result(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) result.at(permutation[axis]) = axis;
  return result;
}

Ints compose(const Ints& first, const Ints& second) {
  Ints result;
  for (const int64_t axis : second) result.push_back(first.at(axis));
  return result;
}

bool moves_only_unit_axes(const Shape& dims, const Ints& permutation) {
  Ints moved = permutation;
  std::erase_if(moved, [&](int64_t axis) { return dims.at(axis) == 1; });
  return std::ranges::is_sorted(moved);
}

}  // namespace onnxcut::movement
