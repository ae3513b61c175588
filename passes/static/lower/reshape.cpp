// Operators that keep every element.
#include <algorithm>
#include <utility>

#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// One factor of a tensor's element count, a BoundedDim or a run of static axes, with its size in the original.
struct Factor {
  Axis axis;
  Dim count;
};

std::deque<Factor> factors_of(const Padded& x, const Shape& counts) {
  std::deque<Factor> factors;
  for (int64_t i = 0; i < x.rank(); ++i) {
    const Axis& axis = x.axes[i];
    const bool is_product = axis.rows && !axis.rows->factors.empty();
    for (const Axis& factor : is_product ? axis.rows->factors : Axes{axis}) {
      if (!factor.rows && !factors.empty() && !factors.back().axis.rows) {
        factors.back().axis.size *= factor.size;
        factors.back().count = factors.back().axis.size;
      } else if (factor != Axis{1}) {
        factors.push_back({factor, is_product || !axis.rows ? factor.count() : counts[i]});
      }
    }
  }
  return factors;
}

// Groups the factors into the target's axes. Nothing if that would split a BoundedDim, so that rows must move.
std::optional<Axes> regroup(Padder& padder, std::deque<Factor> factors, const Shape& target) {
  Axes axes;
  for (Dim rest : target) {
    Axes group;
    while (rest != 1) {
      if (factors.empty()) return std::nullopt;
      Factor& next = factors.front();
      if (const auto quotient = exact_div(rest, next.count)) {
        rest = *quotient;
        group.push_back(next.axis);
        factors.pop_front();
        continue;
      }
      const int64_t part = rest.constant().value_or(0);
      if (next.axis.rows || part <= 0 || next.axis.size % part != 0) return std::nullopt;
      next.axis.size /= part;
      next.count = next.axis.size;
      group.push_back({part});
      rest = 1;
    }
    axes.push_back(padder.rows.flattened(group));
  }
  return factors.empty() ? std::optional(axes) : std::nullopt;
}

Shape resolved(const Padder& padder, const Value& value) {
  if (!value.shape()) throw Unsupported("the shape of its result cannot be derived");
  Shape shape = *value.shape();
  for (Dim& size : shape) size = padder.resolve(size);
  return shape;
}

// The result's shape in the original. Inference leaves a size unknown if it is ambiguous with zero rows. An empty
// tensor has no element to misplace, so we take the size that holds for one row or more.
Shape target_of(const Padder& padder, const Node& node, const Shape& source) {
  Shape target = resolved(padder, *node.output());
  const Value* given = node.op() == Op::Reshape ? node.input(1) : nullptr;
  const auto is_open = [&padder](const Dim& size) { return !padder.is_resolved(size); };
  for (size_t axis = 0; given && given->facts.elements && axis < target.size(); ++axis) {
    const Dim& asked = given->facts.elements->at(axis);
    if (is_open(target[axis]) && !asked.is_constant()) target[axis] = padder.resolve(asked);
  }
  if (const auto open = std::ranges::find_if(target, is_open); open != target.end()) {
    const Dim unknown = std::exchange(*open, 1);
    *open = exact_div(product(source), product(target)).value_or(unknown);
  }
  return target;
}

bool has_one_row_axis(const Axes& axes) { return std::ranges::count_if(axes, &Axis::rows) == 1; }

int64_t elements_before_rows(const Padded& x) {
  const Ints sizes = x.sizes();
  return element_count({sizes.begin(), sizes.begin() + x.row_axis()});
}

Padded relabeled(Padder& padder, const Padded& x, Axes axes) {
  Padded result{nullptr, std::move(axes), x.slots, x.pads_with_zeros};
  const bool keeps_rows =
      x.slots && has_one_row_axis(result.axes) && result.axes[result.row_axis()] == x.axes[x.row_axis()];
  if (keeps_rows && elements_before_rows(result) == elements_before_rows(x)) return result;
  result.slots.reset();
  const Ints sizes = result.sizes();
  result.value = element_count(sizes) == 0 ? padder.filled(padder.materialize(x)->dtype(), sizes, 0)
                                           : padder.reshape(padder.materialize(x), sizes);
  return result;
}

// The general way: pack all elements into one list, and cut that into [outer, rows, width].
Padded repacked(Padder& padder, const Padded& x, Shape target) {
  const Padded list = padder.packed(flatten_front(padder, x, x.rank()), 0);
  const int64_t place = std::ranges::find_if_not(target, &Dim::is_constant) - target.begin();
  const bool has_rows = place < std::ssize(target);
  const Dim length = has_rows ? std::exchange(target[place], 1) : 1;
  const std::optional<Ints> fixed = constants(target);
  if (!fixed || element_count(*fixed) == 0) throw Unsupported("more than one of its sizes depends on the data");
  Axes axes;
  for (const int64_t size : *fixed) axes.push_back({size});
  const int64_t per_row = element_count(*fixed), outer = element_count({fixed->begin(), fixed->begin() + place});
  const auto count = [&] { return padder.op(Op::Div, {padder.rows.count(list.axes[0]), padder.scalar_int(per_row)}); };
  if (has_rows) axes[place] = padder.counted_axis(length, list.axes[0].size / per_row, count);
  const Ints sizes = sizes_of(axes);
  if (!has_rows || outer == 1 || !axes[place].rows) {
    return {padder.reshape(padder.resized(list, 0, {element_count(sizes)}).value, sizes), axes};
  }
  Value* stride = padder.op(Op::Mul, {count(), padder.scalar_int(per_row / outer)});
  Value* starts = padder.op(Op::Mul, {reshape_for_broadcast(padder, padder.range(outer), 0, 2), stride});
  Value* places = padder.op(Op::Add, {starts, padder.range(element_count(sizes) / outer)});
  return {padder.reshape(padder.gather(padder.materialize(list), places), sizes), axes};
}

}  // namespace

Padded flatten_front(Padder& padder, const Padded& x, int64_t depth) {
  Axes axes = {padder.rows.flattened({x.axes.begin(), x.axes.begin() + depth})};
  axes.insert(axes.end(), x.axes.begin() + depth, x.axes.end());
  return relabeled(padder, x, axes);
}

Lowered lower_reshape(Padder& padder, const Node& node) {
  const Padded x = padder.input(node, 0);
  if (node.op() == Op::Identity) return {x};
  if (node.op() == Op::Squeeze && !axes_of(node)) return {relabeled(padder, x, squeezed_axes(node, x.axes))};
  const Shape source = resolved(padder, *node.input(0));
  const Shape target = target_of(padder, node, source);
  if (const auto sizes = constants(target); sizes && element_count(*sizes) == 0) {
    return {Padder::whole(padder.filled(node.output()->dtype(), *sizes, 0))};
  }
  if (auto axes = regroup(padder, factors_of(x, source), target)) return {relabeled(padder, x, std::move(*axes))};
  return {repacked(padder, x, target)};
}

Lowered lower_transpose(Padder& padder, const Node& node) {
  const Padded x = padder.input(node, 0);
  const Ints permutation = needed(permutation_of(node), "its rank");
  Padded result{nullptr, {}, x.slots, x.pads_with_zeros};
  Ints within_row;
  for (const int64_t axis : permutation) {
    result.axes.push_back(x.axes.at(axis));
    if (!x.axes[axis].rows && x.axes[axis].size > 1) within_row.push_back(axis);
  }
  if (!x.slots || !std::ranges::is_sorted(within_row)) {
    result.slots.reset();
    result.value = padder.transpose(padder.materialize(x), permutation);
  }
  return {result};
}

}  // namespace onnxcut
