#include "verify/outputs/compare_outputs.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "tensor/movement.h"
#include "verify/interface.h"
#include "verify/outputs/by_name.h"
#include "verify/outputs/row_tables.h"
#include "verify/outputs/tensor_comparator.h"

namespace onnxcut::verify {
namespace {

using Kind = InterfaceChange::Kind;

std::string shape_text(const Tensor& tensor) { return to_string(to_dims(tensor.shape())); }

bool are_comparable(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() || (is_plain(a.dtype()) && is_plain(b.dtype()));
}

class ElementwiseComparer {
 public:
  ElementwiseComparer(const NamedTensor& expected, const Criteria& criteria, Findings& findings)
      : name_(expected.name),
        expected_(expected.tensor),
        traits_(criteria.traits.at(name_)),
        criteria_(criteria),
        findings_(findings) {}

  void compare(const Tensor& actual) {
    if (!are_comparable(expected_, actual)) {
      return fail(cat(to_string(expected_.dtype()), " became ", to_string(actual.dtype())));
    }
    const bool same_shape = expected_.shape() == actual.shape();
    const bool same_order = without_ones(expected_.shape()) == without_ones(actual.shape());
    if (traits_.is_random && (same_shape || traits_.follows_decision)) return;
    std::optional<Tensor> aligned = same_order ? std::optional(actual.reshaped(expected_.shape())) : std::nullopt;
    Errors errors = aligned ? comparator(*aligned).measure_all() : Errors{};
    Kind change = Kind::Shape;
    if (!aligned || errors.differing > 0) {
      for (const Tensor& candidate : transpositions(actual)) {
        const Errors other = comparator(candidate).measure_all();
        // If the shapes match as they are, report a transposition only when it removes every difference.
        if (aligned && other.differing >= (same_order ? 1 : errors.differing)) continue;
        aligned = candidate;
        errors = other;
        change = Kind::Transposed;
        if (errors.differing == 0) break;
      }
    }
    const std::string shapes = cat(shape_text(expected_), " became ", shape_text(actual));
    if (!same_shape || change == Kind::Transposed) {
      if (aligned || !traits_.follows_decision) {
        findings_.changes.push_back({change, false, name_, shape_text(expected_), shape_text(actual), true});
      }
      if (!aligned || criteria_.rewritten)
        return fail(change == Kind::Transposed ? cat("transposed: ", shapes) : shapes);
    }
    findings_.outputs[name_].errors = errors;
    if (errors.differing > 0) fail_with(errors, *aligned);
  }

 private:
  TensorComparator comparator(const Tensor& actual) const {
    const double rounding = std::max(traits_.rounding, criteria_.saved ? rounding_of(actual.dtype()) : 0);
    return {expected_, actual, criteria_.tolerances, rounding};
  }

  std::vector<Tensor> transpositions(const Tensor& actual) const {
    constexpr size_t most = 6;
    std::vector<Tensor> candidates;
    if (!is_plain(actual.dtype())) return candidates;
    for (const Ints& permutation : permutations_between(to_dims(actual.shape()), to_dims(expected_.shape()))) {
      if (candidates.size() < most) candidates.push_back(transposed(actual, permutation));
    }
    return candidates;
  }

  void fail(const std::string& text) {
    findings_.outputs[name_].fault = text;
    findings_.report(cat("output ", quote(name_), ": ", text), traits_.follows_decision);
    findings_.mismatches.push_back({cat("whole ", name_), {}});
  }

  void fail_with(const Errors& errors, const Tensor& actual) {
    const bool by_default = !criteria_.tolerances.rtol && !criteria_.tolerances.atol;
    findings_.outputs[name_].fault = explain(errors);
    findings_.report(cat("output ", quote(name_), ": ", explain(errors)),
                     traits_.follows_decision && (by_default || traits_.is_set) && errors.non_finite == 0);
    std::vector<size_t> places;
    comparator(actual).measure_all(&places);
    for (const size_t place : places) findings_.mismatches.push_back({cat(place, " of ", name_), {}});
    if (errors.differing * 4 > errors.elements) findings_.mismatches.push_back({cat("many ", name_), {}});
  }

  const std::string& name_;
  const Tensor& expected_;
  const OutputTraits& traits_;
  const Criteria& criteria_;
  Findings& findings_;
};

bool has_overflowed(const NamedTensors& outputs, const DeclaredRoles& roles) {
  return std::ranges::any_of(outputs, [&roles](const NamedTensor& output) {
    return roles.overflows.contains(output.name) && is_plain(output.tensor.dtype()) &&
           std::ranges::count(output.tensor.ints(), 0) < output.tensor.size();
  });
}

/// A lone output of equal length in both models, such as synthesized speech, is compared element by element.
bool is_a_signal(const RowTable& table) {
  const RowTable::Column& first = table.columns[0];
  return table.columns.size() == 1 && first.traits.rows == OutputTraits::Rows::Counted && !first.traits.is_set &&
         table.expected == table.actual && first.expected.size() > 1000;
}

bool is_near(double a, double b) {
  return a == b || std::abs(a - b) <= 0.01 * (std::abs(a) + 1) || (std::isnan(a) && std::isnan(b));
}

}  // namespace

double Criteria::largest_rounding() const {
  double rounding = 0;
  for (const auto& [name, output] : traits) rounding = std::max(rounding, output.rounding);
  return rounding;
}

Findings compare_outputs(const NamedTensors& expected, const NamedTensors& actual, const Criteria& criteria) {
  Findings findings;

  const std::vector<RowTable> tables = row_tables_of(expected, actual, criteria);
  if (!tables.empty() &&
      (has_overflowed(expected, criteria.expected_roles) || has_overflowed(actual, criteria.actual_roles))) {
    findings.has_rows = findings.overflowed = true;
    findings.has_detections = tables[0].columns[0].traits.is_set;
    return findings;
  }

  std::set<std::string> tabulated;
  for (const RowTable& table : tables) {
    if (is_a_signal(table)) {
      findings.has_rows = true;
      findings.rows += table.expected.capacity;
      continue;
    }
    for (const RowTable::Column& column : table.columns) tabulated.insert(column.name);
    match_rows(table, criteria, findings);
  }
  const TensorsByName counterparts(actual);
  for (const NamedTensor& output : expected) {
    const Tensor* got = counterparts.find(output.name);
    if (!got || criteria.traits.at(output.name).rows == OutputTraits::Rows::Inner) continue;
    if (criteria.saved && got->dtype() != output.tensor.dtype()) {
      findings.changes.push_back(
          {Kind::Type, false, output.name, to_string(output.tensor.dtype()), to_string(got->dtype())});
    }
    const bool counts_cut_rows = criteria.has_smaller_capacity && criteria.expected_roles.counts.contains(output.name);
    if (tabulated.contains(output.name) || counts_cut_rows) continue;
    ElementwiseComparer(output, criteria, findings).compare(*got);
  }
  return findings;
}

std::vector<Mismatch> recurring(std::vector<Mismatch> mismatches, const std::vector<Mismatch>& again) {
  std::multimap<std::string_view, const Mismatch*> by_key;
  for (const Mismatch& mismatch : again) by_key.emplace(mismatch.key, &mismatch);
  std::erase_if(mismatches, [&by_key](const Mismatch& mismatch) {
    const auto [first, last] = by_key.equal_range(mismatch.key);
    return std::none_of(
        first, last, [&](const auto& entry) { return std::ranges::equal(mismatch.row, entry.second->row, is_near); });
  });
  return mismatches;
}

}  // namespace onnxcut::verify
