#pragma once

#include <set>

#include "onnxcut/ir/model.h"

namespace onnxcut {

/// The types of ONNX's own operators.
std::vector<std::string> standard_operator_types();

/// The operators that the user has named: TYPE, DOMAIN.TYPE or re:PATTERN.
class OperatorNames {
 public:
  /// Throws InputError for a name that is no operator that onnxcut knows, nor one of the model.
  OperatorNames(const std::vector<std::string>& names, const Model& model);

  bool contains(const OperatorId& id) const { return chosen_.contains({id.domain, id.type}); }
  bool contains(const Node& node) const { return contains(node.operator_id()); }
  /// Whether the names cover YOLO's Focus layer, which is no operator but four Slices and a Concat.
  bool wants_focus() const;

 private:
  void add(const std::string& name, const std::vector<OperatorId>& known, int64_t opset);

  std::set<std::pair<std::string, std::string>> chosen_;  ///< Domains and types.
};

}  // namespace onnxcut
