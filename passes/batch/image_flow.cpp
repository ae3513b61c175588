#include "batch/image_flow.h"

#include <algorithm>

#include "analysis/operators.h"
#include "analysis/walks.h"
#include "analysis/working_axes.h"
#include "batch/operators.h"
#include "ir/plugins.h"
#include "onnxcut/ops/views.h"
#include "ops/einsum.h"
#include "ops/traits.h"
#include "vectorize/leading_axis.h"

namespace onnxcut::batch {
namespace {

/// Exporters end a whole axis at a large number, and not always at the largest.
constexpr int64_t largest_batch = 1 << 20;

bool is_symbolic(const Dim& size) { return !size.is_constant(); }

/// The axes of the first operand that the index operand addresses.
Ints indexed_axes(const Node& node) {
  if (!node.is({Op::GatherND, Op::ScatterND})) return {axis_of(node).value_or(0)};
  Ints axes = iota(node.input(1)->shape()->back().constant().value_or(0));
  for (int64_t& axis : axes) axis += node.get_int("batch_dims");
  return axes;
}

bool indexes_symbolic_axis(const Node& node) {
  const onnxcut::Shape& shape = *node.input(0)->shape();
  return std::ranges::any_of(indexed_axes(node), [&](int64_t axis) { return is_symbolic(shape.at(axis)); });
}

/// The axis along which a table of indices lists the coordinates of one element: the first for NonZero's, else the
/// last.
std::optional<int64_t> column_axis(const Value& table) {
  const Ints axes = symbolic_axes(&table);
  if (axes.empty()) return std::nullopt;
  if (axes.back() + 1 < table.rank()) return *table.rank() - 1;
  return table.rank() == 2 && axes.size() == 1 ? std::optional(0) : std::nullopt;
}

/// The columns of its first operand that a node hands on in this result.
std::optional<Ints> picked_columns(const Node& node, const Value& result) {
  using enum Op;
  const std::optional<int64_t> axis = column_axis(*node.input(0));
  if (!axis) return std::nullopt;
  const int64_t count = *(*node.input(0)->shape())[*axis].constant();
  Ints columns = iota(count);
  const bool keeps_last_axis = *axis > 0 && result.rank() > 1 && result.shape()->back() == count;
  if (node.is({Cast, Identity}) || (node.op() == Transpose && result.rank() == 2)) return columns;
  if (is_reshaping(node.op()) && keeps_last_axis) return columns;
  if (node.op() == Gather) {
    if (axis_of(node) != axis) return keeps_last_axis || result.rank() == 2 ? std::optional(columns) : std::nullopt;
    std::optional<Ints> picks = known_ints(node.input(1));
    for (size_t i = 0; picks && i < picks->size(); ++i) (*picks)[i] = ((*picks)[i] % count + count) % count;
    return picks;
  }
  if (const auto sizes = node.op() == Split && axis_of(node) == axis ? split_sizes_of(node) : std::nullopt) {
    const Ints widths = constants(*sizes).value();
    columns = iota(widths[result.index()]);
    for (size_t part = 0; part < result.index(); ++part) {
      for (int64_t& column : columns) column += widths[part];
    }
    return columns;
  }
  const auto ranges = node.op() == Slice ? slice_ranges_of(node) : std::nullopt;
  if (!ranges) return std::nullopt;
  for (const SliceRange& range : *ranges) {
    if (range.axis != axis) continue;
    if (is_symbolic(range.start) || is_symbolic(range.count)) return std::nullopt;
    columns = iota(*range.count.constant());
    for (int64_t& column : columns) column = *range.start.constant() + column * range.step;
  }
  return columns;
}

/// How many elements lie before the first symbolic axis.
Dim outer_size(const onnxcut::Shape& shape) {
  return product({shape.begin(), std::ranges::find_if(shape, is_symbolic)});
}

/// Whether each image's elements stay together, and in one piece of the symbolic axis.
bool reshapes_each_image(const Value& x, const Value& result) {
  const bool splits_evenly = symbolic_axes(&result).size() <= symbolic_axes(&x).size() ||
                             product(*x.shape()) == product(*result.shape()) || !has_size_from(&result, Origin::Data);
  return outer_size(*x.shape()) == outer_size(*result.shape()) && splits_evenly;
}

/// For layers and their like: whether the images lie along the first axis of each tensor that has them, and stay apart.
bool keeps_first_axis(const Node& node) {
  using enum Op;
  const auto has_images_first = [](const Value* value) { return symbolic_axes(value) == Ints{0}; };
  const auto is_batched_or_fixed = [&](const Value* value) { return value->sizes() || has_images_first(value); };
  if (!std::ranges::all_of(operands_of(node), is_batched_or_fixed) ||
      !std::ranges::all_of(results_of(node), has_images_first))
    return false;
  if (node.op() == Einsum) {
    Ints ranks;
    for (const Value* input : node.inputs()) ranks.push_back(*input->rank());
    const std::optional<EinsumLabels> labels = einsum_labels(node.get_string("equation"), ranks);
    for (size_t i = 0; i < ranks.size(); ++i) {
      if (!labels || (!node.input(i)->sizes() && labels->operands[i][0] != labels->result[0])) return false;
    }
    return true;
  }
  if (node.op() == Resize) return node.input(0)->shape()->front() == node.output()->shape()->front();
  return works_on_each_image(node) || plugin_of(node.op()) ||
         computes(node, {Attention, DeformConv, DequantizeLinear, Gemm, GridSample, MatMul, OneHot, QuantizeLinear});
}

}  // namespace

Ints symbolic_axes(const Value* value) {
  Ints axes;
  for (int64_t axis = 0; value && axis < value->rank().value_or(0); ++axis) {
    if (is_symbolic((*value->shape())[axis])) axes.push_back(axis);
  }
  return axes;
}

ImageFlow::ImageFlow(const Model& model) {
  for (const Value* input : batched_inputs(model)) batch_symbols_.insert(input->shape()->front());
  for (const Node* node : model.graph().nodes()) {
    if (marks_rows(*node) ||
        std::ranges::any_of(node->inputs(), [this](const Value* x) { return marked_.contains(x); }))
      marked_.insert(node->outputs().begin(), node->outputs().end());
    marked_.erase(nullptr);
    const bool is_map = node->op() == Op::Loop && maps_over_images(*node);
    for (const Value* result : results_of(*node)) {
      const bool is_stack = is_map && result->index() + 2 >= node->inputs().size();
      if (is_stack && result->rank() > 0 && result->shape()->front().symbol())
        batch_symbols_.insert(result->shape()->front());
      if (is_stack) continue;
      Offsets offsets = is_map ? Offsets{Offset::Position} : offsets_of(*node, *result);
      if (!offsets.empty() && std::ranges::max(offsets) != Offset::None) offsets_[result] = std::move(offsets);
    }
  }
}

bool ImageFlow::follows_batch(const Dim& size) const {
  const auto is_known = [this](const Dim& symbol) { return batch_symbols_.contains(symbol); };
  if (size.is_constant() || !std::ranges::all_of(size.symbols(), is_known)) return false;
  const auto at = [&](int64_t batch) { return size.substitute([batch](const Dim& /*symbol*/) { return batch; }); };
  return at(2) == at(1) * 2 && at(largest_batch) == at(1) * largest_batch;
}

bool ImageFlow::is_batch(const Dim& size) const {
  return follows_batch(size) && size.substitute([](const Dim& /*symbol*/) { return 1; }) == 1;
}

Offset ImageFlow::offset_of(const Value* value) const {
  const auto found = offsets_.find(value);
  return found == offsets_.end() ? Offset::None : std::ranges::max(found->second);
}

Offset ImageFlow::offset_of_index(const Dim& size) const {
  return size.is_constant() ? Offset::None : is_batch(size) ? Offset::ImageNumber : Offset::Position;
}

std::optional<Tensor> ImageFlow::image_number_columns(const Value* value) const {
  const Node* node = value->producer();
  if (offset_of(value) == Offset::None || !node->is({Op::NonMaxSuppression, Op::NonZero, Op::Range}))
    return std::nullopt;
  Ints flags;
  for (const Offset offset : offsets_.at(value)) flags.push_back(offset == Offset::ImageNumber ? 1 : 0);
  return Tensor::from_ints(value->dtype(),
                           node->op() == Op::NonZero ? Ints{std::ssize(flags), 1} : Ints{std::ssize(flags)}, flags);
}

bool ImageFlow::is_address(const Node& node, size_t operand) {
  using enum Op;
  if (index_operand(node) == operand)
    return node.input(0)->shape() && node.input(1)->shape() && indexes_symbolic_axis(node);
  if (node.is({ConstantOfShape, EyeLike})) return true;
  if (node.op() == NonMaxSuppression) return operand == 2;
  if (node.op() == Resize) return operand == 3;
  return node.is({Expand, Pad, Reshape, Tile, TopK}) ? operand == 1 : node.op() == Slice && operand > 0;
}

ImageFlow::Offsets ImageFlow::offsets_of(const Node& node, const Value& result) const {
  using enum Op;
  if (known_ints(&result) || is_batch_operator(node.op())) return {};
  if (reads_only_shape(node)) return {Offset::Position};
  if (!is_float(result.dtype()) && how_it_mixes(node)) return {Offset::Position};
  const onnxcut::Shape* shape = node.input(0) ? node.input(0)->shape() : nullptr;
  if (node.op() == Range && result.shape() && scalar_value(node.input(0)) == 0 && scalar_value(node.input(2)) == 1)
    return {offset_of_index(result.shape()->front())};
  if (shape && node.op() == NonMaxSuppression) return {offset_of_index(shape->front()), Offset::None, Offset::None};
  if (shape && node.op() == NonZero) {
    Offsets coordinates;
    for (const Dim& size : *shape) coordinates.push_back(offset_of_index(size));
    return coordinates;
  }
  const bool gives_places = node.is({ArgMax, ArgMin}) || (node.op() == TopK && result.index() == 1);
  if (shape && gives_places) return {offset_of_index(shape->at(axis_of(node).value_or(0)))};
  return inherited_offsets(node, result);
}

ImageFlow::Offsets ImageFlow::inherited_offsets(const Node& node, const Value& result) const {
  using enum Op;
  Offset largest = Offset::None;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (node.input(i) && !is_address(node, i)) largest = std::max(largest, offset_of(node.input(i)));
  }
  for (const Value* capture : node.captures()) largest = std::max(largest, offset_of(capture));
  if (largest == Offset::None) return {};

  if (node.is({Equal, Greater, GreaterOrEqual, Less, LessOrEqual})) {
    // Exporters mark a missing index with -1.
    const auto is_negative = [](const Value* x) { return uniform_value(x).value_or(0) < 0; };
    const bool is_same_alone = marks_rows(node) || std::ranges::any_of(node.inputs(), is_negative);
    return {is_same_alone ? Offset::None : Offset::Position};
  }
  const auto table = offsets_.find(node.input(0));
  const bool has_columns = table != offsets_.end() && table->second.size() > 1;
  if (const std::optional<Ints> columns = has_columns ? picked_columns(node, result) : std::nullopt) {
    Offsets picked;
    for (const int64_t column : *columns) picked.push_back(table->second.at(column));
    const std::optional<int64_t> axis = column_axis(result);
    const bool is_table =
        axis && result.shape()->at(*axis) == std::ssize(picked) &&
        (node.op() != Gather || node.input(1)->rank() < 2 || axis_of(node) != column_axis(*node.input(0)));
    return picked.empty() || is_table ? picked : Offsets{std::ranges::max(picked)};
  }
  const bool can_be_redone = is_elementwise(node.op()) || moves_data(node) || node.is({Concat, Pad, ScatterND});
  return {can_be_redone ? largest : Offset::Position};
}

/// Whether each iteration reads one image, and hands nothing but counters to the next.
bool ImageFlow::maps_over_images(const Node& loop) const {
  const Value* trips = loop.input(0);
  if (!trips || !trips->facts.elements || !is_batch(trips->facts.elements->at(0))) return false;
  const Graph& body = *loop.get_graph("body");
  Values images = loop.captures();
  std::erase_if(images, [](const Value* capture) { return capture->sizes().has_value(); });
  const ValueSet counters = downstream_of(body, body.inputs()), data = downstream_of(body, images, reads_only_shape);
  const auto picks_one = [&](const Use& use) {
    const Node& node = *use.node;
    if (!body.encloses(node.graph()) || reads_only_shape(node)) return true;
    return node.op() == Op::Gather && use.index == 0 && axis_of(node) == 0 && node.input(1)->rank() == 0 &&
           counters.contains(node.input(1)) && !data.contains(node.input(1));
  };
  const auto is_read_by_image = [&](const Value* x) {
    return x->rank() > 0 && is_batch(x->shape()->front()) && offset_of(x) == Offset::None &&
           std::ranges::all_of(x->uses(), picks_one);
  };
  const auto carried = std::span(body.outputs()).first(loop.inputs().size() - 1);
  return std::ranges::all_of(images, is_read_by_image) &&
         std::ranges::none_of(carried, [&](const Value* x) { return data.contains(x); });
}

/// Whether it makes a table that says which rows are which image's: by comparing image numbers, or as rows of a unit
/// matrix.
bool ImageFlow::marks_rows(const Node& node) const {
  const auto is_image_number = [this](const Value* x) { return offset_of(x) == Offset::ImageNumber; };
  if (node.op() == Op::Gather) return node.input(0)->producer_if(Op::EyeLike) && is_image_number(node.input(1));
  return node.op() == Op::Equal && std::ranges::all_of(node.inputs(), is_image_number);
}

/// In a table [batch, rows] that marks each image's rows, work along the rows is work for each image.
bool ImageFlow::combines_images(const Node& node, const Ints& axes) const {
  const onnxcut::Shape& shape = *node.input(0)->shape();
  const auto is_batch_axis = [this](const Dim& size) { return follows_batch(size); };
  const bool is_table = marked_.contains(node.input(0)) && std::ranges::any_of(shape, is_batch_axis);
  return std::ranges::any_of(
      axes, [&](int64_t axis) { return is_symbolic(shape.at(axis)) && (is_batch_axis(shape[axis]) || !is_table); });
}

bool ImageFlow::keeps_images_apart(const Node& node) const {
  using enum Op;
  const Value *x = node.input(0), *result = results_of(node).front();
  if (reads_only_shape(node) || node.is({ConstantOfShape, EyeLike})) return true;
  // A table [batch, batch] pairs each image with the others.
  if (std::ranges::count_if(*result->shape(), [this](const Dim& size) { return follows_batch(size); }) > 1)
    return false;
  if (is_elementwise(node.op())) return true;
  if (is_reshaping(node.op())) return reshapes_each_image(*x, *result);
  if (const std::optional<size_t> indices = index_operand(node))
    return !indexes_symbolic_axis(node) || offset_of(node.input(*indices)) != Offset::None;
  if (const std::optional<Ints> axes = working_axes(node)) return !combines_images(node, *axes);
  switch (node.op()) {
    case Compress:
    case Expand:
    case Range:
    case Transpose: return true;
    case NonZero: return outer_size(*x->shape()) == 1;  // or its rows would not come image by image
    case Concat: {
      const int64_t axis = axis_of(node).value_or(0);
      const auto has_rows = [axis](const Value* part) { return is_symbolic(part->shape()->at(axis)); };
      return std::ranges::count_if(node.inputs(), has_rows) < 2;
    }
    case Pad:
    case Slice:
    case Tile: {
      Ints changed = symbolic_axes(x);
      std::erase_if(changed, [&](int64_t axis) {
        const Dim &before = (*x->shape())[axis], &after = (*result->shape())[axis];
        const bool adds_rows = node.op() == Pad && (after - before).is_constant();
        return before == after || adds_rows || (is_batch(before) && is_batch(after));
      });
      return !combines_images(node, changed);
    }
    case NonMaxSuppression: return !combines_images(node, {1}) && node.input(1)->shape()->at(1).is_constant();
    case Loop: return maps_over_images(node);
    default: return keeps_first_axis(node);
  }
}

std::optional<std::string> ImageFlow::how_it_mixes(const Node& node) const {
  using enum Op;
  Values tensors = operands_of(node);
  std::ranges::copy(results_of(node), std::back_inserter(tensors));
  const auto is_fixed = [](const Value* value) { return value->sizes().has_value(); };
  if (is_batch_operator(node.op()) || std::ranges::all_of(tensors, is_fixed)) return std::nullopt;
  if (!std::ranges::all_of(tensors, [](const Value* value) { return value->shape(); }))
    return "has a tensor of unknown rank";
  if (!keeps_images_apart(node)) return "works across the images";
  for (size_t i = 0; node.is({Compress, NonMaxSuppression, NonZero, TopK}) && i < node.inputs().size(); ++i) {
    const bool decides = node.input(i) && !is_address(node, i) && (node.op() != Compress || i == 1);
    if (decides && offset_of(node.input(i)) != Offset::None) return "selects by an image's place in the batch";
  }
  return std::nullopt;
}

}  // namespace onnxcut::batch
