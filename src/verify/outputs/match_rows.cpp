#include <algorithm>
#include <cmath>
#include <deque>

#include "verify/outputs/row_tables.h"
#include "verify/outputs/tensor_comparator.h"

namespace onnxcut::verify {
namespace {

using Rows = OutputTraits::Rows;
using RowPair = std::pair<size_t, size_t>;

/// The widest column that counts as narrow: boxes, scores and labels do, masks and keypoints do not.
constexpr size_t narrow = 8;
/// Bounds the search among unmatched rows, which is quadratic.
constexpr size_t most_attempts = 4'000'000, most_unmatched = 300;

struct Field {
  std::string name;
  size_t width;
  TensorComparator comparator;

  Field(const RowTable::Column& column, const Tolerances& tolerances)
      : name(column.name),
        width(width_of(column)),
        comparator(column.expected, column.actual, tolerances, rounding(column)) {}

  static size_t width_of(const RowTable::Column& column) {
    const Tensor& rows = column.expected.shape()[0] > 0 ? column.expected : column.actual;
    return rows.shape()[0] > 0 ? rows.size() / rows.shape()[0] : 0;
  }

  /// Values sampled inside a box, such as a mask, carry the rounding of its corners times the feature map's slope.
  static double rounding(const RowTable::Column& column) {
    const bool sampled = column.traits.rows == Rows::Inner || (column.traits.is_set && width_of(column) > narrow);
    return column.traits.rounding * (sampled ? 10 : 1);
  }

  bool agrees(RowPair rows) const { return comparator.agree(rows.first * width, rows.second * width, width); }
  double expected(size_t row, size_t i) const { return comparator.expected[row * width + i]; }
  double actual(size_t row, size_t i) const { return comparator.actual[row * width + i]; }
};

/// A column whose values never rise from row to row, and which may therefore be the score.
struct ScoreField {
  const Field* field;
  size_t index;

  double slack(size_t expected_row) const { return field->comparator.allowance(expected_row * field->width + index); }
};

class RowMatcher {
 public:
  RowMatcher(const RowTable& table, const Criteria& criteria, Findings& findings)
      : table_(table), traits_(table.columns[0].traits), criteria_(criteria), findings_(findings) {
    for (const RowTable::Column& column : table.columns) fields_.emplace_back(column, criteria.tolerances);
    for (const Field& field : fields_) narrow_first_.push_back(&field);
    std::ranges::stable_sort(narrow_first_, {}, &Field::width);
  }

  void match(size_t image) {
    first_ = {image * table_.expected.capacity, image * table_.actual.capacity};
    count_ = {table_.expected.counts[image], table_.actual.counts[image]};
    if (count_.first > table_.expected.capacity || count_.second > table_.actual.capacity) {
      return report("count", cat("a count of ", static_cast<int64_t>(std::max(count_.first, count_.second)),
                                 " is more than the rows that ", quote(fields_[0].name), " has"));
    }
    pair_up();
    if (traits_.rows == Rows::Inner) return check_inner();
    for (const RowPair& match : matches_) measure(match);
    const std::vector<ScoreField> scores = score_fields();
    check_unmatched(scores);
    check_order(scores);
    check_padding(table_.actual, &TensorComparator::actual, first_.second, count_.second);
    if (!table_.actual.is_padded)
      check_padding(table_.expected, &TensorComparator::expected, first_.first, count_.first);
    findings_.rows += count_.first;
    findings_.is_full = findings_.is_full || is_full();
  }

 private:
  std::string noun() const { return traits_.is_set ? "detections" : "rows"; }

  bool is_full() const {
    const size_t room = table_.actual.is_padded ? table_.actual.capacity : SIZE_MAX;
    return count_.first > 0 && count_.first >= std::min(room, traits_.limit.value_or(SIZE_MAX));
  }

  void report(std::string_view key, const std::string& text) {
    findings_.report(text, true);
    if (!key.empty()) findings_.mismatches.push_back({cat(key, ' ', fields_[0].name), {}});
    const auto has_fault = [this](const Field& field) { return !findings_.outputs[field.name].fault.empty(); };
    if (traits_.rows == Rows::Inner || std::ranges::any_of(fields_, has_fault)) return;
    for (const Field& field : fields_) findings_.outputs[field.name].fault = text;
  }

  void measure(RowPair rows) {
    for (const Field& field : fields_) {
      field.comparator.measure(rows.first * field.width, rows.second * field.width, field.width,
                               findings_.outputs[field.name].errors);
    }
  }

  /// Each search starts after the last match, so that rows in the same order take linear time.
  void pair_up() {
    matches_.clear();
    missing_.clear();
    extra_.clear();
    std::vector<bool> taken(count_.second);
    size_t next = 0;
    for (size_t row = first_.first; row < first_.first + count_.first; ++row) {
      const size_t tries = attempts_ < most_attempts ? count_.second : std::min<size_t>(count_.second, 1);
      size_t step = 0;
      for (; step < tries; ++step, ++attempts_) {
        const size_t other = (next + step) % count_.second;
        const auto agrees = [&](const Field* field) { return field->agrees({row, first_.second + other}); };
        if (taken[other] || !std::ranges::all_of(narrow_first_, agrees)) continue;
        taken[other] = true;
        matches_.emplace_back(row, first_.second + other);
        next = other + 1;
        break;
      }
      if (step == tries) missing_.push_back(row);
    }
    for (size_t other = 0; other < count_.second; ++other) {
      if (!taken[other]) extra_.push_back(first_.second + other);
    }
  }

  void record_mismatches(const std::vector<size_t>& rows, bool is_missing) {
    for (size_t i = 0; i < std::min(rows.size(), most_unmatched); ++i) {
      Mismatch mismatch{cat(is_missing ? "missing " : "extra ", fields_[0].name), {}};
      for (const Field& field : fields_) {
        for (size_t k = 0; k < std::min(field.width, narrow); ++k) {
          mismatch.row.push_back(is_missing ? field.expected(rows[i], k) : field.actual(rows[i], k));
        }
      }
      findings_.mismatches.push_back(std::move(mismatch));
    }
    if (rows.size() * 4 > count_.first) findings_.mismatches.push_back({cat("many ", fields_[0].name), {}});
  }

  void check_inner() {
    if (missing_.empty()) return;
    record_mismatches(missing_, true);
    report(count_.first > count_.second ? "fewer" : "",
           cat(missing_.size(), " of the ", count_.first, " candidates that reach ", quote(fields_[0].name),
               " are missing or differ"));
  }

  std::vector<ScoreField> score_fields() const {
    std::vector<ScoreField> scores;
    for (const Field& field : fields_) {
      for (size_t i = 0; i < field.width && field.width <= narrow && !field.comparator.expected.is_exact(); ++i) {
        bool falls = count_.first > 0;
        for (size_t row = first_.first + 1; falls && row < first_.first + count_.first; ++row) {
          falls = field.expected(row, i) <= field.expected(row - 1, i);
        }
        if (falls) scores.push_back({&field, i});
      }
    }
    // A constant column, such as a batch index, is no score, unless the scores all tie as well.
    const auto is_constant = [this](const ScoreField& score) {
      return score.field->expected(first_.first, score.index) ==
             score.field->expected(first_.first + count_.first - 1, score.index);
    };
    if (!std::ranges::all_of(scores, is_constant)) std::erase_if(scores, is_constant);
    return scores;
  }

  /// How unlike two rows are: the sum over the narrow fields of a share from 0 to 1.
  double distance(RowPair rows, const Field* ignored = nullptr) const {
    constexpr double other_label = 0.05;
    double total = 0;
    for (const Field& field : fields_) {
      double error = 0, size = 0;
      for (size_t i = 0; i < field.width && field.width <= narrow && &field != ignored; ++i) {
        error += std::abs(field.expected(rows.first, i) - field.actual(rows.second, i));
        size += std::abs(field.expected(rows.first, i));
      }
      if (error != 0) total += field.comparator.expected.is_exact() ? other_label : error < size ? error / size : 1;
    }
    return total;
  }

  /// When a full list is cut within a run of equal scores, the models may keep different rows of that run.
  bool only_ties_differ(const ScoreField& score) const {
    if (!criteria_.saved || !is_full() || count_.first != count_.second || count_.first < 2) return false;
    const size_t last = first_.first + count_.first - 1;
    const auto ties = [&](double value) {
      return std::abs(value - score.field->expected(last, score.index)) <= score.slack(last);
    };
    for (size_t i = 0; i < missing_.size(); ++i) {
      if (!ties(score.field->expected(missing_[i], score.index)) ||
          !ties(score.field->actual(extra_[i], score.index))) {
        return false;
      }
      // A row that differs only in its box or label is a wrong detection, not another choice among ties.
      const auto is_alike = [&](const Field& field) {
        return field.width > 1 && !field.comparator.expected.is_exact() && field.agrees({missing_[i], extra_[i]});
      };
      const Field* ignored = score.field->width == 1 ? score.field : nullptr;
      if (distance({missing_[i], extra_[i]}, ignored) < 0.1 || std::ranges::any_of(fields_, is_alike)) return false;
    }
    return true;
  }

  bool shares_a_field(RowPair rows) const {
    return std::ranges::any_of(fields_, [rows](const Field& field) {
      return field.width <= narrow && !field.comparator.expected.is_exact() && field.agrees(rows);
    });
  }

  /// Orders candidate pairs: first those that agree in some field, by how many fields differ (a label counts half).
  double unlikeness(RowPair rows) const {
    if (!shares_a_field(rows)) return static_cast<double>(fields_.size()) + distance(rows);
    double total = 0;
    for (const Field& field : fields_) total += field.agrees(rows) ? 0 : field.comparator.expected.is_exact() ? 0.5 : 1;
    return total;
  }

  /// Pairs unmatched rows with the most similar ones, to tell which outputs are at fault.
  size_t measure_similar() {
    std::vector<size_t> free = extra_;
    free.resize(std::min(free.size(), most_unmatched));
    size_t similar = 0;
    for (size_t i = 0; i < std::min(missing_.size(), most_unmatched) && !free.empty(); ++i) {
      const auto nearest =
          std::ranges::min_element(free, {}, [&](size_t other) { return unlikeness({missing_[i], other}); });
      const RowPair rows{missing_[i], *nearest};

      if (distance(rows) > 0.1 && !shares_a_field(rows)) continue;
      measure(rows);
      free.erase(nearest);
      ++similar;
    }
    for (const Field& field : fields_) {
      Findings::Output& output = findings_.outputs[field.name];
      if (output.errors.differing > 0) output.fault = explain(output.errors);
    }
    return similar;
  }

  void check_unmatched(const std::vector<ScoreField>& scores) {
    if (missing_.empty() && extra_.empty()) return;
    if (std::ranges::any_of(scores, [this](const ScoreField& score) { return only_ties_differ(score); })) {
      return findings_.notes.push_back(cat("the lists end in other ", noun(), " of the same score"));
    }
    findings_.missing += missing_.size();
    findings_.extra += extra_.size();
    const size_t similar = measure_similar();
    std::vector<std::string> culprits;
    for (const Field& field : fields_) {
      if (!findings_.outputs[field.name].fault.empty()) culprits.push_back(quote(field.name));
    }
    std::string text = count_.first == count_.second
                           ? cat(missing_.size(), " of ", count_.first, ' ', noun(), " differ")
                           : cat(count_.first, ' ', noun(), " became ", count_.second, " (", missing_.size(),
                                 " missing, ", extra_.size(), " new)");
    if (similar * 2 > missing_.size()) text += cat(" in ", join(culprits, " and "));
    record_mismatches(missing_, true);
    record_mismatches(extra_, false);
    // The key leaves out which row is missing, so that a wrong count is recognized again on a perturbed input.
    report(count_.first > count_.second ? "fewer" : count_.first < count_.second ? "more" : "", text);
  }

  void check_order(const std::vector<ScoreField>& scores) {
    if (std::ranges::is_sorted(matches_, {}, &RowPair::second)) return;
    const auto still_falls = [this](const ScoreField& score) {
      for (size_t row = first_.second + 1; row < first_.second + count_.second; ++row) {
        const double rise = score.field->actual(row, score.index) - score.field->actual(row - 1, score.index);
        if (rise > score.slack(first_.first)) return false;
      }
      return true;
    };
    if (std::ranges::any_of(scores, still_falls)) return;
    const std::string text = cat("the ", noun(), " come in another order");
    traits_.is_set && !criteria_.rewritten ? findings_.notes.push_back(text) : report("order", text);
  }

  /// Whether the rows are all one negative number, such as -1, which no caller takes for a detection.
  static bool is_marker(const Numbers& numbers, size_t start, size_t length) {
    for (size_t i = start; i < start + length; ++i) {
      if (numbers[i] >= 0 || numbers[i] != numbers[start]) return false;
    }
    return true;
  }

  /// Padding must equal the other model's, where that has the same rows of it. Else it must be zeros, or a marker in a
  /// model that promises no zeros.
  void check_padding(const RowLayout& layout, const Numbers TensorComparator::* side, size_t first_row, size_t count) {
    if (!layout.is_padded || count == layout.capacity) return;
    const bool has_counterpart = table_.expected.capacity == table_.actual.capacity && count_.first == count_.second;
    for (const Field& field : fields_) {
      const Numbers& numbers = field.comparator.*side;
      const size_t width = numbers.size() / (layout.capacity * layout.counts.size());
      const size_t start = (first_row + count) * width, length = (layout.capacity - count) * width;
      if (has_counterpart ? field.comparator.agree(start, start, length) : numbers.is_zero(start, length)) continue;
      const std::string text = cat("the padding of ", quote(field.name), has_counterpart ? " differs" : " is not zero");
      if (!has_counterpart && !layout.is_declared && !criteria_.rewritten && is_marker(numbers, start, length)) {
        findings_.padding_differs = true;
        continue;
      }
      std::string& fault = findings_.outputs[field.name].fault;
      if (fault.empty()) fault = text;
      report("padding", text);
    }
  }

  const RowTable& table_;
  const OutputTraits& traits_;
  const Criteria& criteria_;
  Findings& findings_;
  std::deque<Field> fields_;
  std::vector<const Field*> narrow_first_;
  size_t attempts_ = 0;

  // For the current image. Each pair is the expected side, then the actual one.
  RowPair first_, count_;
  std::vector<RowPair> matches_;
  std::vector<size_t> missing_, extra_;
};

}  // namespace

void match_rows(RowTable table, const Criteria& criteria, Findings& findings) {
  const bool is_inner = table.columns[0].traits.rows == Rows::Inner;
  for (size_t image = 0; image < table.expected.counts.size() && criteria.has_smaller_capacity && !is_inner; ++image) {
    size_t& count = table.expected.counts[image];
    if (table.actual.counts[image] != table.actual.capacity || count <= table.actual.capacity) continue;
    count = table.actual.capacity;
    findings.notes.push_back(
        cat("only the first ", count, " detections of longer lists were compared, as no more were asked for"));
  }
  findings.has_rows = findings.has_rows || !is_inner;
  findings.has_detections = findings.has_detections || table.columns[0].traits.is_set;
  RowMatcher matcher(table, criteria, findings);
  for (size_t image = 0; image < table.expected.counts.size(); ++image) matcher.match(image);
}

}  // namespace onnxcut::verify
