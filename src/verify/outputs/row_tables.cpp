#include "verify/outputs/row_tables.h"

#include <algorithm>

#include "tensor/movement.h"
#include "verify/outputs/by_name.h"
#include "verify/outputs/tensor_comparator.h"

namespace onnxcut::verify {
namespace {

using Rows = OutputTraits::Rows;
using Counts = std::vector<size_t>;

/// Where the outputs of one model say how many of their rows are real.
class RowCounts {
 public:
  RowCounts(const NamedTensors& outputs, const DeclaredRoles& roles, const NamedTensors& other_outputs,
            const DeclaredRoles& other_roles)
      : outputs_(outputs), roles_(roles.counts.empty() ? other_roles : roles) {  // A converter may drop the metadata.
    const TensorsByName others(other_outputs);
    for (const auto& [name, tensor] : outputs) {
      if (may_be_a_count(tensor) && tensor.dtype() != DType::Bool && !others.find(name) &&
          !roles.overflows.contains(name)) {
        additions_.push_back(tensor.ints()[0]);
      }
    }
  }

  /// One count for each image, from the output that has that role.
  std::optional<Counts> declared(const std::string& output, size_t axis) const {
    const auto name = roles_.count_of_axis.find({output, axis});
    const Tensor* count = name == roles_.count_of_axis.end() ? nullptr : outputs_.find(name->second);
    if (!count || !is_plain(count->dtype())) return std::nullopt;
    const Ints numbers = count->ints();
    return Counts(numbers.begin(), numbers.end());
  }

  /// Whether an integer output that the other model lacks holds this number.
  bool adds(size_t rows) const { return std::ranges::count(additions_, rows) > 0; }

  RowLayout fixed_layout(const std::string& output, size_t axis, size_t images, size_t capacity) const {
    const std::optional<Counts> counts = declared(output, axis);
    if (counts && counts->size() == images) return {capacity, *counts, true, true};
    return {capacity, Counts(images, capacity)};
  }

  /// For a model without roles: if its list is longer than the other model's, take its count from an integer output
  /// that only it has. This cannot hide a row, since a count other than `other_rows` is reported as a difference.
  RowLayout counted_layout(const std::string& output, size_t axis, size_t capacity, size_t other_rows) const {
    RowLayout layout = fixed_layout(output, axis, 1, capacity);
    if (layout.is_padded || capacity <= other_rows || additions_.empty()) return layout;
    return {capacity, {adds(other_rows) ? other_rows : additions_[0]}, true};
  }

 private:
  TensorsByName outputs_;
  const DeclaredRoles& roles_;
  Counts additions_;
};

Tensor with_axis_first(const Tensor& tensor, size_t axis) {
  Ints shape = tensor.shape(), permutation = iota(tensor.rank());
  const auto offset = static_cast<ptrdiff_t>(axis);
  const bool moves = element_count({shape.begin(), shape.begin() + offset}) > 1;
  for (Ints* list : {&shape, &permutation})
    std::rotate(list->begin(), list->begin() + offset, list->begin() + offset + 1);
  return moves ? transposed(tensor, permutation) : tensor.reshaped(shape);
}

Tensor with_batch_flattened(const Tensor& tensor) {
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

/// Whether outputs of fixed size are [images, rows, ...] rather than [rows, ...].
bool has_batch_axis(const std::vector<RowTable::Column>& columns) {
  const Ints& first = columns[0].expected.shape();
  const auto alike = [&first](const RowTable::Column& column) {
    const Ints& shape = column.expected.shape();
    return shape.size() >= 2 && shape[0] == first[0] && shape[1] == first[1];
  };
  return std::ranges::all_of(columns, alike) && (first[0] == 1 || columns.size() > 1 || first.size() > 2);
}

/// An output with one number for each image, such as the model's own count, is no column of the rows beside it.
void drop_summaries(std::vector<RowTable::Column>& columns) {
  const auto has_one_number_each = [](const RowTable::Column& column) {
    return column.expected.size() == column.expected.shape()[0];
  };
  std::vector<RowTable::Column> wide = columns;
  std::erase_if(wide, has_one_number_each);
  const auto holds_boxes = [](const RowTable::Column& column) { return column.expected.rank() > 2; };
  if (std::ranges::any_of(wide, holds_boxes) && has_batch_axis(wide)) columns = std::move(wide);
  const auto is_one_number = [](const RowTable::Column& column) { return column.expected.size() == 1; };
  const auto has_rows = [](const RowTable::Column& column) { return column.expected.shape()[0] > 1; };
  if (std::ranges::any_of(columns, has_rows)) std::erase_if(columns, is_one_number);
}

/// Without a count, padding is the rows at the end that are zero in every column.
void trim_zero_rows(const RowTable& table, Tensor RowTable::Column::* side, RowLayout& layout, size_t least) {
  Counts needed(layout.counts.size(), least);
  for (const RowTable::Column& column : table.columns) {
    const Numbers numbers(column.*side);
    const auto width = static_cast<size_t>(element_count(row_shape(column.*side)));
    for (size_t image = 0; image < needed.size(); ++image) {
      size_t count = layout.capacity;
      while (count > needed[image] && numbers.is_zero((image * layout.capacity + count - 1) * width, width)) --count;
      needed[image] = count;
    }
  }
  layout.counts = needed;
}

/// A model that gives all images equally many rows may fill up with copies of an image's last row. They become zeros.
Tensor without_filler(const Tensor& rows, const RowLayout& layout) {
  std::vector<double> numbers = rows.doubles();
  const auto width = static_cast<ptrdiff_t>(element_count(row_shape(rows)));
  const auto row = [&](size_t index) { return numbers.begin() + static_cast<ptrdiff_t>(index) * width; };
  for (size_t image = 0; image < layout.counts.size(); ++image) {
    const size_t first = image * layout.capacity, count = layout.counts[image];
    for (size_t i = count; count > 0 && i < layout.capacity; ++i) {
      if (std::equal(row(first + i), row(first + i + 1), row(first + count - 1))) std::fill_n(row(first + i), width, 0);
    }
  }
  return Tensor::from_doubles(rows.dtype(), rows.shape(), numbers);
}

class TableBuilder {
 public:
  TableBuilder(const NamedTensors& expected, const NamedTensors& actual, const Criteria& criteria)
      : expected_counts_(expected, criteria.expected_roles, actual, criteria.actual_roles),
        actual_counts_(actual, criteria.actual_roles, expected, criteria.expected_roles) {
    std::vector<RowTable::Column> fixed;
    const TensorsByName counterparts(actual);
    for (auto [name, want] : expected) {
      const Tensor* got = counterparts.find(name);
      const OutputTraits& kind = criteria.traits.at(name);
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
  void add(RowTable::Column column, const RowLayout& expected, const RowLayout& actual) {
    for (RowTable& table : tables) {
      if (column.traits.rows == Rows::Inner || table.columns[0].traits.rows == Rows::Inner) continue;
      if (table.expected == expected && table.actual == actual) return table.columns.push_back(std::move(column));
    }
    tables.push_back({{std::move(column)}, expected, actual});
  }

  /// Crops the padding of the axes after the first, by their declared counts.
  void crop(RowTable::Column& column) const {
    const Ints& want = column.expected.shape();
    Ints shape = column.actual.shape();
    for (size_t axis = 1; axis < shape.size() && shape.size() == want.size(); ++axis) {
      if (want[axis] < shape[axis] && actual_counts_.adds(want[axis])) shape[axis] = want[axis];
    }
    if (shape != column.actual.shape())
      column.actual = strided(column.actual, shape, strides_of(column.actual.shape()));
  }

  /// For [images, rows, ...], where a count for each image has taken the place of one length for all.
  bool add_counted_by_image(RowTable::Column column) {
    const Ints want = column.expected.shape(), got = column.actual.shape();
    const std::optional<Counts> counts = actual_counts_.declared(column.name, 1);
    if (!counts || counts->size() < 2 || want.size() < 2 || got.size() != want.size() ||
        std::ssize(*counts) != want[0] || got[0] != want[0] || column.traits.rows != Rows::Counted)
      return false;
    column.expected = with_batch_flattened(column.expected);
    column.actual = with_batch_flattened(column.actual);
    if (row_shape(column.expected) != row_shape(column.actual)) return false;
    RowLayout expected{static_cast<size_t>(want[1]), *counts, true, true};
    for (size_t& count : expected.counts) count = std::min(count, expected.capacity);
    column.expected = without_filler(column.expected, expected);
    add(std::move(column), expected, {static_cast<size_t>(got[1]), *counts, true, true});
    return true;
  }

  void add_counted(RowTable::Column column) {
    Tensor &want = column.expected, &got = column.actual;
    size_t axis = column.traits.axis;
    if (want.rank() == got.rank() && want.size() > 0 && got.size() > 0) {
      const auto differing = std::ranges::mismatch(want.shape(), got.shape()).in1;
      const bool at_one = axis < want.shape().size() && want.shape()[axis] == 1 && got.shape()[axis] == 1;
      if (at_one && differing != want.shape().end()) axis = differing - want.shape().begin();
    }
    if (axis == 1 && add_counted_by_image(column)) return;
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
    if (column.traits.rows == Rows::Inner) return add(std::move(column), {wanted, {wanted}}, {given, {given}});
    const RowLayout expected = expected_counts_.counted_layout(column.name, axis, wanted, given);
    const RowLayout actual = actual_counts_.counted_layout(column.name, axis, given, wanted);
    add(std::move(column), expected, actual);
  }

  void add_fixed(std::vector<RowTable::Column> columns) {
    drop_summaries(columns);
    if (columns.empty()) return;
    const std::string& first = columns[0].name;
    const bool batched = !expected_counts_.declared(first, 0) && has_batch_axis(columns);
    for (RowTable::Column& column : columns) {
      const size_t axis = batched ? 1 : 0;
      Ints want = column.expected.shape(), got = column.actual.shape();
      if (want.size() != got.size()) continue;
      const size_t images = batched ? want[0] : 1, wanted = want[axis], given = got[axis];
      got[axis] = want[axis];
      if (want != got || (wanted != given && !column.traits.is_set)) continue;
      if (batched) {
        column.expected = with_batch_flattened(column.expected);
        column.actual = with_batch_flattened(column.actual);
      }
      column.traits.limit = wanted;
      const RowLayout expected = expected_counts_.fixed_layout(column.name, axis, images, wanted);
      const RowLayout actual = actual_counts_.fixed_layout(column.name, axis, images, given);
      add(std::move(column), expected, actual);
    }
  }

  static void trim(RowTable& table) {
    const OutputTraits& traits = table.columns[0].traits;
    if (!traits.is_set || traits.rows == Rows::Inner) return;
    // In a list of indices alone, a trailing 0 may be real, so zeros are trimmed only where a column holds floats.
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

  RowCounts expected_counts_, actual_counts_;
};

}  // namespace

bool may_be_a_count(const Tensor& tensor) {
  return tensor.size() == 1 && is_plain(tensor.dtype()) && !is_float(tensor.dtype());
}

std::vector<RowTable> row_tables_of(const NamedTensors& expected, const NamedTensors& actual,
                                    const Criteria& criteria) {
  std::vector<RowTable> tables = TableBuilder(expected, actual, criteria).tables;
  std::erase_if(tables, [](const RowTable& table) { return table.expected.counts.empty(); });
  return tables;
}

}  // namespace onnxcut::verify
