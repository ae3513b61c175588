// Operators that rearrange the elements of their first input.
#include <algorithm>

#include "infer/inference.h"
#include "sym/sum.h"

namespace onnxcut {
namespace {

Shape part(const Shape& shape, int64_t begin, int64_t end) { return {shape.begin() + begin, shape.begin() + end}; }
Shape rest(const Shape& shape, int64_t begin) { return part(shape, begin, std::ssize(shape)); }

Shape operator+(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// A target size that turns out to be 0 copies the input's size instead. That makes no difference where the copy would
// be 0 too, or where the node would then fail: an empty input does not fit a target whose other sizes are positive.
bool is_literal_size(const Shape& target, size_t axis, const Shape* input) {
  const Dim& size = target[axis];
  if (provably_lt(0, size)) return true;
  if (!input || !provably_le(0, size)) return false;
  if (axis >= input->size()) return true;
  const Dim& copied = (*input)[axis];
  if (exact_div(copied, size) || provably_lt(0, exact_div(size, copied).value_or(0))) return true;
  if (size.symbol() && copied.substitute([&size](const Dim& symbol) { return symbol == size ? 0 : symbol; }) == 0)
    return true;
  const auto is_positive = [&size](const Dim& other) { return &other == &size || provably_lt(0, other); };
  if (!std::ranges::all_of(target, is_positive)) return false;
  // Nor does a copied size other than 0 fit, where the other sizes of the input and the target hold different numbers.
  const auto others = [axis](Shape shape) {
    shape[axis] = 1;
    return product(shape);
  };
  return exact_div(product(*input), size) || provably_ne(others(*input), others(target));
}

Shape reshape(Inference& in) {
  const Shape* input = in.input(0).shape();
  const bool allows_zero = in.node.get_int("allowzero") != 0;
  const Shape asked = in.sizes_in(1, {-1});
  Shape target = asked;
  in.require(std::ranges::count(target, Dim(-1)) <= 1, "its target ", target, " has more than one -1");
  const auto inferred_size = std::ranges::find(target, Dim(-1));
  for (size_t axis = 0; axis < target.size(); ++axis) {
    Dim& size = target[axis];
    if (size == 0 && !allows_zero) {
      in.require(!input || axis < input->size(), "its target ", target, " copies an axis that does not exist");
      size = input ? (*input)[axis] : in.unknown();
    } else if (!size.is_constant()) {
      const bool is_size = allows_zero ? provably_le(0, size) : is_literal_size(asked, axis, input);
      if (!is_size) size = in.unknown();
    }
  }
  if (inferred_size != target.end()) {
    *inferred_size = 1;
    const Dim others = product(target);
    const auto exact = input ? exact_div(product(*input), others) : std::nullopt;
    *inferred_size = exact                             ? *exact
                     : input && provably_lt(0, others) ? floor_div(product(*input), others)
                                                       : in.unknown();
  }
  if (input && constants(*input) && constants(target)) {
    in.require(product(*input) == product(target), "it cannot reshape ", *input, " to ", target);
  }
  return target;
}

Shape flatten(const Inference& in) {
  const Shape& shape = in.shape(0);
  const int64_t axis = in.node.get_int("axis") == std::ssize(shape) ? std::ssize(shape) : in.axis();
  return {product(part(shape, 0, axis)), product(rest(shape, axis))};
}

Shape squeeze(const Inference& in) {
  Shape shape = in.shape(0);
  const Ints axes = known(axes_of(in.node));
  for (size_t i = axes.size(); i-- > 0;) {
    in.unify(shape[axes[i]], 1);
    shape.erase(shape.begin() + axes[i]);
  }
  return shape;
}

Shape unsqueeze(const Inference& in) {
  Shape shape = in.shape(0);
  for (const int64_t axis : known(axes_of(in.node))) shape.insert(shape.begin() + axis, 1);
  return shape;
}

Shape transpose(const Inference& in) {
  Shape shape;
  for (const int64_t axis : known(permutation_of(in.node))) shape.push_back(in.shape(0)[axis]);
  return shape;
}

// The length of a list that an unrolled loop appends to many times can exceed the longest expression of a Dim.
Dim joined_size(Inference& in, const std::vector<Dim>& lengths) {
  try {
    return sum_of(lengths);
  } catch (const DimOverflow&) {
    if (std::ranges::count(lengths, false, &Dim::is_constant) < 2) throw;
    int64_t most = 0;
    for (const Dim& length : lengths) most += std::min(length.bounds().high, unbounded - most);
    return in.unknown({0, most}, 0);
  }
}

// ONNX Runtime lets an empty operand have any shape, and exporters rely on that. So the other axes take their
// sizes only from operands that are provably non-empty, unless all operands agree.
Shape concat(Inference& in) {
  Shape shape = in.shape(0);
  const int64_t joined = in.axis();
  bool has_nonempty_part = provably_lt(0, shape[joined]);
  std::vector<bool> parts_differ(shape.size());
  std::vector<Dim> lengths{shape[joined]};
  for (size_t i = 1; i < in.node.inputs().size(); ++i) {
    const Shape& next = in.shape(i);
    if (next.size() != shape.size()) throw Inference::Unknown();
    const bool is_nonempty = provably_lt(0, next[joined]);
    const bool has_empty = product(shape) == 0 || product(next) == 0;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (axis == joined || shape[axis] == next[axis]) continue;
      if (has_empty && provably_ne(shape[axis], next[axis])) throw Inference::Unknown();
      const Dim both = in.unify(shape[axis], next[axis]);
      if (is_nonempty) shape[axis] = has_nonempty_part ? both : next[axis];
      parts_differ[axis] = true;
    }
    lengths.push_back(next[joined]);
    if (shape[joined] == 0) shape[joined] = next[joined];  // `has_empty` needs no more than this
    has_nonempty_part = has_nonempty_part || is_nonempty;
  }
  shape[joined] = joined_size(in, lengths);
  for (size_t axis = 0; axis < shape.size() && !has_nonempty_part; ++axis) {
    if (parts_differ[axis]) shape[axis] = in.unknown({}, in.node.inputs().size());
  }
  return shape;
}

void split(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  const int64_t axis = in.axis();
  const auto sizes = split_sizes_of(in.node);
  const auto elements = in.shape(0).size() == 1 ? in.elements(0) : std::nullopt;
  Dim start = 0;
  for (size_t i = 0; i < in.node.outputs().size(); ++i) {
    Shape shape = in.shape(0);
    shape[axis] = sizes ? (*sizes)[i] : in.unknown({0, shape[axis].bounds().high});
    const Dim end = start + shape[axis];
    const auto ends = constants({start, end});
    if (elements && ends && provably_le(0, start) && provably_le(start, end) && provably_le(end, in.shape(0)[0])) {
      in.results[i].elements = part(*elements, ends->front(), ends->back());
    }
    in.result(i).shape = std::move(shape);
    start = end;
  }
  in.unify(start, in.shape(0)[axis]);
}

Shape slice(Inference& in) {
  Shape shape = in.shape(0);
  if (const auto ranges = slice_ranges_of(in.node)) {
    for (const SliceRange& range : *ranges) {
      if (range.step < 0 && shape[range.axis] == 0) in.results[0].onnx_inference_differs = true;
      shape[range.axis] = range.count;
    }
    return shape;
  }
  const auto operands = slice_operands_of(in.node);
  for (const int64_t axis : operands ? operands->axes : iota(std::ssize(shape))) {
    shape[axis] = in.unknown({0, shape[axis].bounds().high});
  }
  return shape;
}

Shape gather(const Inference& in) {
  const int64_t axis = in.axis();
  return part(in.shape(0), 0, axis) + in.shape(1) + rest(in.shape(0), axis + 1);
}

Shape gather_nd(const Inference& in) {
  const Shape& indices = in.shape(1);
  in.require(!indices.empty(), "its indices are a scalar");
  const int64_t depth = known((indices.back() + in.node.get_int("batch_dims")).constant());
  in.require(depth >= 0 && depth <= std::ssize(in.shape(0)), "the indices ", indices, " do not fit ", in.shape(0));
  return part(indices, 0, std::ssize(indices) - 1) + rest(in.shape(0), depth);
}

Shape tile(Inference& in) {
  Shape shape = in.shape(0);
  const Shape repeats = in.sizes_in(1);
  in.require(repeats.size() == shape.size(), "it has ", repeats.size(), " repeats for the shape ", shape);
  std::ranges::transform(shape, repeats, shape.begin(), std::multiplies());
  return shape;
}

Shape pad(Inference& in) {
  Shape shape = in.shape(0);
  const size_t rank = shape.size();
  std::vector<std::optional<Dim>> pads(2 * rank);
  if (const auto padding = padding_of(in.node)) {
    std::ranges::copy(padding->before + padding->after, pads.begin());
  } else if (in.node.input(1) && !in.node.input(3) && in.input(1).sizes() == Ints{std::ssize(pads)}) {
    pads = partial_elements(in.input(1));
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto& before = pads[axis];
    const auto& after = pads[rank + axis];
    shape[axis] = before && after ? shape[axis] + *before + *after : in.unknown();
  }
  return shape;
}

Shape expand(Inference& in) { return in.broadcast_shapes(in.shape(0), in.sizes_in(1)); }

template <size_t input>
Shape like(const Inference& in) {
  return in.shape(input);
}

template <auto shape_of>
void moved(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  in.result().shape = shape_of(in);
}

}  // namespace

void attach_movement_inference() {
  attach_inference({Op::Concat}, moved<concat>);
  attach_inference({Op::Expand}, moved<expand>);
  attach_inference({Op::Flatten}, moved<flatten>);
  attach_inference({Op::Gather}, moved<gather>);
  attach_inference({Op::GatherElements}, moved<like<1>>);
  attach_inference({Op::GatherND}, moved<gather_nd>);
  attach_inference({Op::Pad}, moved<pad>);
  attach_inference({Op::Reshape}, moved<reshape>);
  attach_inference({Op::Scatter, Op::ScatterElements, Op::ScatterND, Op::Trilu}, moved<like<0>>);
  attach_inference({Op::Slice}, moved<slice>);
  attach_inference({Op::Split}, split);
  attach_inference({Op::Squeeze}, moved<squeeze>);
  attach_inference({Op::Tile}, moved<tile>);
  attach_inference({Op::Transpose}, moved<transpose>);
  attach_inference({Op::Unsqueeze}, moved<unsqueeze>);
}

}  // namespace onnxcut
