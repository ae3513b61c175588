// Operators that move elements, or make them from their positions.
#include <algorithm>

#include "emit_c/part_writer.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::emit {
namespace {

const Value* source_of(const Value& result) { return result.producer()->input(0); }

std::string reshape(PartWriter& writer, const Value& result, const Position& at) {
  const Value* x = source_of(result);
  const Ints from = sizes_of(x), to = sizes_of(&result);
  // Each run of axes that the two shapes have in common is mapped apart, which keeps its indices simple.
  Position source;
  size_t next = 0;
  for (size_t first = 0; first < from.size();) {
    Ints group{from[first++]};
    Index place;
    for (int64_t covered = 1; covered != element_count(group);) {
      if (covered > element_count(group)) {
        group.push_back(from[first++]);
      } else {
        place = place * to[next] + at[next];
        covered *= to[next++];
      }
    }
    std::ranges::copy(writer.body().unflatten(place, group), std::back_inserter(source));
  }
  return writer.read(x, source);
}

std::string transpose(PartWriter& writer, const Value& result, const Position& at) {
  const Ints permutation = permutation_of(*result.producer()).value();
  Position source(at.size());
  for (size_t axis = 0; axis < at.size(); ++axis) source[permutation[axis]] = at[axis];
  return writer.read(source_of(result), source);
}

std::string slice(PartWriter& writer, const Value& result, const Position& at) {
  Position source = at;
  const std::vector<SliceRange> ranges = slice_ranges_of(*result.producer()).value();
  for (const SliceRange& range : ranges) {
    const int64_t step = range.count == 1 ? 1 : range.step;
    source[range.axis] = at[range.axis] * step + range.start.constant().value();
  }
  return writer.read(source_of(result), source);
}

std::string split(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  const Ints parts = constants(split_sizes_of(node).value()).value();
  Position source = at;
  Index& index = source[axis_of(node).value()];
  for (size_t i = 0; i < result.index(); ++i) index = index + parts[i];
  return writer.read(node.input(0), source);
}

std::string expand(PartWriter& writer, const Value& result, const Position& at) {
  return writer.read(source_of(result), broadcast_to_operand(at, sizes_of(source_of(result))));
}

std::string tile(PartWriter& writer, const Value& result, const Position& at) {
  const Ints from = sizes_of(source_of(result)), to = sizes_of(&result);
  Position source;
  for (size_t axis = 0; axis < at.size(); ++axis)
    source.push_back(writer.body().unflatten(at[axis], {to[axis] / from[axis], from[axis]})[1]);
  return writer.read(source_of(result), source);
}

std::string depth_to_space(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  const Ints from = sizes_of(node.input(0));
  const int64_t side = node.get_int("blocksize"), channels = sizes_of(&result)[1];
  const Position y = writer.body().unflatten(at[2], {from[2], side}),
                 x = writer.body().unflatten(at[3], {from[3], side});
  const Index cell = y[1] * side + x[1];
  const Index channel = node.get_string("mode") == "CRD" ? at[1] * (side * side) + cell : cell * channels + at[1];
  return writer.read(node.input(0), {at[0], channel, y[0], x[0]});
}

std::string concat(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  const int64_t axis = axis_of(node).value();
  Ints sizes;
  for (const Value* input : node.inputs()) sizes.push_back(sizes_of(input)[axis]);
  return writer.body().piecewise(c_type(result.dtype()), at[axis], sizes, [&](size_t piece, const Index& index) {
    Position source = at;
    source[axis] = index;
    return writer.read(node.input(piece), source);
  });
}

std::string pad_from_axis(PartWriter& writer, const Node& node, const Position& at, size_t axis) {
  const Value* x = node.input(0);
  if (axis == at.size()) return writer.read(x, at);
  const Padding padding = padding_of(node).value();
  const int64_t size = sizes_of(x)[axis], before = padding.before[axis].constant().value();
  const int64_t after = padding.after[axis].constant().value();
  const Index uncropped = at[axis] + std::max<int64_t>(-before, 0);
  const Ints pieces{std::max<int64_t>(before, 0), size, std::max<int64_t>(after, 0)};
  return writer.body().piecewise(c_type(x->dtype()), uncropped, pieces, [&](size_t piece, const Index& index) {
    if (piece != 1 && padding.mode == "constant") {
      const Value* fill = node.input(2);
      return fill && count_of(fill) == 1 ? writer.read(fill, Position(*fill->rank()))
                                         : literal(*padding.fill, x->dtype());
    }
    Position source = at;
    source[axis] = index;
    if (piece != 1 && padding.mode == "edge") source[axis] = piece == 0 ? 0 : size - 1;
    if (piece != 1 && padding.mode == "reflect") source[axis] = index * -1 + (piece == 0 ? before : size - 2);
    return pad_from_axis(writer, node, source, axis + 1);
  });
}

std::string pad(PartWriter& writer, const Value& result, const Position& at) {
  return pad_from_axis(writer, *result.producer(), at, 0);
}

std::string pad_obstacle(const Node& node) {
  const std::optional<Padding> padding = padding_of(node);
  if (!padding || !constants(padding->before) || !constants(padding->after)) return "its amounts are not fixed";
  if (padding->mode == "constant") return {};
  const Ints sizes = sizes_of(node.input(0));
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const auto [least, most] = std::minmax({*padding->before[axis].constant(), *padding->after[axis].constant()});
    if (least < 0 || (padding->mode != "edge" && most > 0 && (padding->mode != "reflect" || most >= sizes[axis])))
      return cat("it has no form in C for these amounts in the mode ", quote(padding->mode));
  }
  return {};
}

std::string gather(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  const int64_t axis = axis_of(node).value();
  const auto first = at.begin() + axis, last = first + *node.input(1)->rank();
  Position source(at.begin(), first);
  source.push_back(writer.read_index(node.input(1), {first, last}, sizes_of(node.input(0))[axis]));
  source.insert(source.end(), last, at.end());
  return writer.read(node.input(0), source);
}

/// Where the element at `at` of GatherElements' or ScatterElements' indices points.
Position element_target(PartWriter& writer, const Node& node, const Position& at) {
  const int64_t axis = axis_of(node).value();
  Position target = at;
  target[axis] = writer.read_index(node.input(1), at, sizes_of(node.input(0))[axis]);
  return target;
}

/// The same for a position in GatherND's result or in ScatterND's updates.
Position slice_target(PartWriter& writer, const Node& node, const Position& at) {
  const Ints data = sizes_of(node.input(0)), indices = sizes_of(node.input(1));
  const auto end_of_list = at.begin() + std::ssize(indices) - 1;
  Position target(at.begin(), at.begin() + node.get_int("batch_dims"));
  for (int64_t column = 0; column < indices.back(); ++column) {
    Position entry(at.begin(), end_of_list);
    entry.emplace_back(column);
    target.push_back(writer.read_index(node.input(1), entry, data[target.size()]));
  }
  target.insert(target.end(), end_of_list, at.end());
  return target;
}

Position target_of(PartWriter& writer, const Node& node, const Position& at) {
  return node.is({Op::GatherND, Op::ScatterND}) ? slice_target(writer, node, at) : element_target(writer, node, at);
}

std::string gather_by_target(PartWriter& writer, const Value& result, const Position& at) {
  return writer.read(source_of(result), target_of(writer, *result.producer(), at));
}

void scatter(PartWriter& writer, const Node& node) {
  const Value* result = node.output();
  writer.body().loops(sizes_of(result),
                      [&](const Position& at) { writer.store(result, at, writer.read(node.input(0), at)); });
  const std::string reduction = node.get_string("reduction");
  writer.body().loops(sizes_of(node.input(2)), [&](const Position& at) {
    const Position target = target_of(writer, node, at);
    const std::string update = writer.read(node.input(2), at);
    const bool replaces = reduction == "none";
    writer.store(result, target,
                 replaces ? update : accumulated(reduction, result->dtype(), writer.read(result, target), update));
  });
}

std::string constant_of_shape(PartWriter& /*writer*/, const Value& result, const Position& /*at*/) {
  const auto* fill = result.producer()->find<Tensor>("value");
  return fill ? literals(*fill).at(0) : "0.0f";
}

std::string range(PartWriter& writer, const Value& result, const Position& at) {
  const auto scalar = [&](size_t index) {
    const Value* operand = result.producer()->input(index);
    return writer.read(operand, Position(*operand->rank()));
  };
  return substitute("($0)($1 + ($0)$2 * $3)", {c_type(result.dtype()), scalar(0), to_string(at[0]), scalar(2)});
}

}  // namespace

OperatorGenerators movement_generators() {
  using enum Op;
  const auto slice_obstacle = [](const Node& node) {
    const auto ranges = slice_ranges_of(node);
    const auto is_fixed = [](const SliceRange& range) { return range.start.is_constant(); };
    return std::string(ranges && std::ranges::all_of(*ranges, is_fixed) ? "" : "its bounds are not fixed");
  };
  const auto reads_nothing = [](const Node& /*node*/, size_t /*operand*/) { return Reads{0}; };
  const auto pad_reads = [](const Node& node, size_t operand) {
    return operand == 0 && padding_of(node)->mode == "constant" ? Reads{} : Reads{2, 2};
  };
  return {{{Flatten, Identity, Reshape, Squeeze, Unsqueeze}, Form::View, reshape},
          {{Transpose}, Form::View, transpose},
          {.ops = {Slice}, .form = Form::View, .element = slice, .obstacle = slice_obstacle},
          {{Split}, Form::View, split},
          {{Concat}, Form::View, concat},
          {{DepthToSpace}, Form::View, depth_to_space},
          {.ops = {Expand}, .form = Form::View, .element = expand, .reads = spread_over_result},
          {.ops = {Tile}, .form = Form::View, .element = tile, .reads = spread_over_result},
          {.ops = {Pad}, .element = pad, .reads = pad_reads, .obstacle = pad_obstacle},
          {.ops = {Gather}, .element = gather, .reads = spread_over_result},
          {.ops = {GatherElements, GatherND}, .element = gather_by_target, .reads = spread_over_result},
          {.ops = {Scatter, ScatterElements, ScatterND}, .form = Form::Whole, .store = scatter},
          {.ops = {ConstantOfShape}, .form = Form::View, .element = constant_of_shape, .reads = reads_nothing},
          {{Range}, Form::View, range}};
}

}  // namespace onnxcut::emit
