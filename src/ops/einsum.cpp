#include "ops/einsum.h"

#include <algorithm>
#include <map>
#include <sstream>

namespace onnxcut {
namespace {

/// Labels ascend in the order of an implicit result's axes: the ellipsis, small letters, then capitals.
Ints labels_of(std::string term, int64_t ellipsis_rank) {
  Ints labels;
  std::erase(term, ' ');
  for (size_t i = 0; i < term.size(); ++i) {
    if (term[i] != '.') {
      labels.push_back(term[i] < 'a' ? term[i] + 'z' : term[i]);
    } else if (i == term.find('.')) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
    }
  }
  return labels;
}

}  // namespace

bool is_capital_label(int64_t label) { return label > 'z'; }

std::optional<EinsumLabels> einsum_labels(const std::string& equation, const Ints& ranks) {
  const size_t arrow = equation.find("->");
  if (std::ranges::count(equation, ',') + 1 != std::ssize(ranks)) return std::nullopt;
  std::istringstream terms(equation.substr(0, arrow));
  EinsumLabels labels;
  std::map<int64_t, int> counts;
  for (const int64_t rank : ranks) {
    std::string term;
    std::getline(terms, term, ',');
    const Ints& own = labels.operands.emplace_back(labels_of(term, rank - std::ssize(labels_of(term, 0))));
    if (std::ssize(own) != rank) return std::nullopt;
    for (const int64_t label : own) ++counts[label];
  }
  for (const auto& [label, count] : counts) {
    if (label < 0 || count == 1) labels.result.push_back(label);
  }
  if (arrow != std::string::npos) {
    const int64_t ellipsis_rank = std::ranges::count_if(labels.result, [](int64_t label) { return label < 0; });
    labels.result = labels_of(equation.substr(arrow + 2), ellipsis_rank);
  }
  return labels;
}

}  // namespace onnxcut
