#include "verify/outputs/row_tables.h"

#include <algorithm>

#include "onnxcut/tensor/movement.h"
#include "verify/outputs/tensor_comparator.h"

namespace onnxcut::verify {
namespace {

using Rows = OutputTraits::Rows;
using Counts = std::vector<size_t>;

/// The outputs of one model that hold numbers of rows.
class CountOutputs {
 public:
  /// Those that `except` has too are ordinary outputs.
  CountOutputs(const NamedTensors& outputs, const NamedTensors& except) {
    for (const auto& [name, tensor] : outputs) {
      if (!names_a_count(name) || find_tensor(except, name) || !is_plain(tensor.dtype())) continue;
      if (tensor.size() == 0 || (tensor.rank() > 0 && tensor.shape()[0] != tensor.size())) continue;
      const Ints numbers = tensor.ints();
      counts_.emplace_back(without_number(name), Counts(numbers.begin(), numbers.end()));
    }
  }

  size_t pictures() const { return counts_.empty() ? 0 : counts_[0].second.size(); }
  bool includes(size_t rows) const { return std::ranges::count(counts_, Counts{rows}, &Entry::second) > 0; }

  /// A count is named after the first output that has it, so ask for the outputs in order.
  std::optional<Counts> of(const std::string& output, size_t capacity, std::optional<size_t> likely) {
    const auto own = std::ranges::find(counts_, output + "_count", &Entry::first);
    if (own != counts_.end()) return by_capacity_[capacity] = own->second;
    if (counts_.size() > 1 && likely && includes(*likely)) return Counts{*likely};
    if (by_capacity_.empty() && !counts_.empty()) by_capacity_[capacity] = counts_[0].second;
    const auto shared = by_capacity_.find(capacity);
    if (shared != by_capacity_.end()) return shared->second;
    return likely && !counts_.empty() ? std::optional(counts_[0].second) : std::nullopt;
  }

 private:
  using Entry = std::pair<std::string, Counts>;
  std::vector<Entry> counts_;
  std::map<size_t, Counts> by_capacity_;
};

Tensor with_axis_first(const Tensor& tensor, size_t axis) {
  Ints shape = tensor.shape(), permutation = iota(tensor.rank());
  const auto offset = static_cast<ptrdiff_t>(axis);
  const bool moves = element_count({shape.begin(), shape.begin() + offset}) > 1;
  for (Ints* list : {&shape, &permutation})
    std::rotate(list->begin(), list->begin() + offset, list->begin() + offset + 1);
  return moves ? transposed(tensor, permutation) : tensor.reshaped(shape);
}

Tensor with_pictures_joined(const Tensor& tensor) {
  Ints shape(tensor.shape().begin() + 1, tensor.shape().end());
  shape[0] *= tensor.shape()[0];
  return tensor.reshaped(shape);
}

Ints row_shape(const Tensor& rows) { return {rows.shape().begin() + 1, rows.shape().end()}; }

/// A Squeeze that names no axes takes the axis of a single row away, which the padded rows keep.
Tensor unsqueezed_row(const Tensor& row, const Tensor& padded) {
  if (padded.rank() == 0 || row.shape() != row_shape(padded)) return row;
  Ints shape = padded.shape();
  shape[0] = 1;
  return row.reshaped(shape);
}

bool can_be_rows(const Tensor& tensor) { return tensor.rank() > 0 && is_plain(tensor.dtype()); }

/// Whether outputs of fixed size are [pictures, rows, ...] rather than [rows, ...].
bool has_picture_axis(const std::vector<Ints>& shapes, size_t pictures) {
  if (std::ranges::any_of(shapes, [](const Ints& shape) { return shape.size() < 2; })) return false;
  const auto alike = [&shapes](const Ints& shape) { return shape[0] == shapes[0][0] && shape[1] == shapes[0][1]; };
  if (!std::ranges::all_of(shapes, alike)) return false;
  if (pictures > 0) return shapes[0][0] == static_cast<int64_t>(pictures);
  return shapes[0][0] == 1 || shapes.size() > 1 || shapes[0].size() > 2;
}

/// Without a count, padding is the rows at the end that are zero in every column.
void trim_zero_rows(const RowTable& table, Tensor RowTable::Column::* side, RowLayout& layout, size_t least) {
  Counts needed(layout.counts.size(), least);
  for (const RowTable::Column& column : table.columns) {
    const Numbers numbers(column.*side);
    const auto width = static_cast<size_t>(element_count(row_shape(column.*side)));
    for (size_t picture = 0; picture < needed.size(); ++picture) {
      size_t count = layout.capacity;
      while (count > needed[picture] && numbers.is_zero((picture * layout.capacity + count - 1) * width, width))
        --count;
      needed[picture] = count;
    }
  }
  layout.counts = needed;
}

class TableBuilder {
 public:
  TableBuilder(const NamedTensors& expected, const NamedTensors& actual, const TraitsByOutput& traits)
      : only_expected_(expected, actual),
        only_actual_(actual, expected),
        all_expected_(expected, {}),
        all_actual_(actual, {}) {
    std::vector<RowTable::Column> fixed;
    for (auto [name, want] : expected) {
      const Tensor* got = find_tensor(actual, name);
      const OutputTraits& kind = traits.at(name);
      if (got && kind.rows == Rows::Counted && kind.axis == 0) want = unsqueezed_row(want, *got);
      if (!got || kind.rows == Rows::None || kind.is_random || !can_be_rows(want) || !can_be_rows(*got)) continue;
      if (kind.rows == Rows::Fixed) {
        fixed.push_back({name, want, *got, kind});
      } else {
        add_counted({name, want, *got, kind});
      }
    }
    add_fixed(std::move(fixed));
    for (RowTable& table : tables) trim(table);
  }

  std::vector<RowTable> tables;

 private:
  static RowLayout layout_of(size_t pictures, size_t capacity, const std::optional<Counts>& counts) {
    if (counts && counts->size() == pictures) return {capacity, *counts, true};
    return {capacity, Counts(pictures, capacity), false};
  }

  void add(RowTable::Column column, const RowLayout& expected, const RowLayout& actual) {
    for (RowTable& table : tables) {
      if (column.traits.rows == Rows::Inner || table.columns[0].traits.rows == Rows::Inner) continue;
      if (table.expected == expected && table.actual == actual) return table.columns.push_back(std::move(column));
    }
    tables.push_back({{std::move(column)}, expected, actual});
  }

  /// Drops the padding of further axes, whose counts say so.
  void crop(RowTable::Column& column) const {
    const Ints& want = column.expected.shape();
    Ints shape = column.actual.shape();
    for (size_t axis = 1; axis < shape.size() && shape.size() == want.size(); ++axis) {
      if (want[axis] < shape[axis] && only_actual_.includes(want[axis])) shape[axis] = want[axis];
    }
    if (shape != column.actual.shape())
      column.actual = strided(column.actual, shape, strides_of(column.actual.shape()));
  }

  void add_counted(RowTable::Column column) {
    Tensor &want = column.expected, &got = column.actual;
    size_t axis = column.traits.axis;
    if (want.rank() == got.rank() && want.size() > 0 && got.size() > 0) {
      const auto differing = std::ranges::mismatch(want.shape(), got.shape()).in1;
      const bool at_one = axis < want.shape().size() && want.shape()[axis] == 1 && got.shape()[axis] == 1;
      if (at_one && differing != want.shape().end()) axis = differing - want.shape().begin();
    }
    // An empty result may come from a branch of its own, in any shape.
    for (Tensor* side : {&want, &got}) {
      if (axis >= side->shape().size() && side->size() > 0) return;
      *side = side->size() > 0 || (axis < side->shape().size() && side->shape()[axis] > 0)
                  ? with_axis_first(*side, axis)
                  : side->reshaped({0});
    }
    if (column.traits.rows == Rows::Counted) crop(column);
    const size_t wanted = want.shape()[0], given = got.shape()[0];
    if (wanted > 0 && given > 0 && row_shape(want) != row_shape(got)) return;
    const bool counts = column.traits.rows == Rows::Counted;
    const RowLayout expected =
        layout_of(1, wanted, counts ? only_expected_.of(column.name, wanted, given) : std::nullopt);
    const RowLayout actual = layout_of(1, given, counts ? only_actual_.of(column.name, given, wanted) : std::nullopt);
    add(std::move(column), expected, actual);
  }

  void add_fixed(std::vector<RowTable::Column> columns) {
    std::vector<Ints> shapes;
    for (const RowTable::Column& column : columns) shapes.push_back(column.expected.shape());
    if (shapes.empty()) return;
    const bool batched = has_picture_axis(shapes, all_expected_.pictures());
    for (RowTable::Column& column : columns) {
      const size_t axis = batched ? 1 : 0;
      Ints want = column.expected.shape(), got = column.actual.shape();
      if (want.size() != got.size()) continue;
      const size_t pictures = batched ? want[0] : 1, wanted = want[axis], given = got[axis];
      got[axis] = want[axis];
      if (want != got || (wanted != given && !column.traits.is_set)) continue;
      if (batched) {
        column.expected = with_pictures_joined(column.expected);
        column.actual = with_pictures_joined(column.actual);
      }
      column.traits.limit = wanted;
      const RowLayout expected = layout_of(pictures, wanted, all_expected_.of(column.name, wanted, std::nullopt));
      const RowLayout actual = layout_of(pictures, given, all_actual_.of(column.name, given, std::nullopt));
      add(std::move(column), expected, actual);
    }
  }

  static void trim(RowTable& table) {
    const OutputTraits& traits = table.columns[0].traits;
    if (!traits.is_set || traits.rows == Rows::Inner) return;
    // A lone list of indices may well end in a real 0.
    const auto is_real = [](const RowTable::Column& column) { return is_float(column.expected.dtype()); };
    if (std::ranges::none_of(table.columns, is_real)) return;
    const bool counted = traits.rows == Rows::Counted;
    const size_t wanted = table.expected.counts[0], given = table.actual.counts[0];
    if (!table.expected.is_padded && (!counted || wanted > given)) {
      trim_zero_rows(table, &RowTable::Column::expected, table.expected, counted ? given : 0);
    }
    if (!table.actual.is_padded && (!counted || given > wanted)) {
      trim_zero_rows(table, &RowTable::Column::actual, table.actual, counted ? wanted : 0);
    }
  }

  CountOutputs only_expected_, only_actual_, all_expected_, all_actual_;
};

}  // namespace

std::vector<RowTable> row_tables_of(const NamedTensors& expected, const NamedTensors& actual,
                                    const TraitsByOutput& traits) {
  std::vector<RowTable> tables = TableBuilder(expected, actual, traits).tables;
  std::erase_if(tables, [](const RowTable& table) { return table.expected.counts.empty(); });
  return tables;
}

}  // namespace onnxcut::verify
