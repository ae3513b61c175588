#include "onnxcut/ir/registry.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <mutex>

#include "ir/builtin_operators.h"
#include "ir/plugins.h"
#include "onnxcut/base/error.h"

namespace onnxcut {
namespace {

/// Reading takes no lock: a row never moves, and its id is handed out only once the row is complete.
class Registry {
 public:
  Registry() {
    for (OperatorRow& row : builtin_operators()) append(std::move(row));
    for (OperatorRow& row : extension_operators()) append(std::move(row));
    for (OperatorRow& row : plugin_operators()) append(std::move(row));
  }

  OperatorRow& row(Op op) const { return *by_id_.at(static_cast<size_t>(op)); }

  Op find(std::string_view domain, std::string_view type) const {
    if (const Op standard = domain.empty() ? parse_op(type) : Op::Other; standard != Op::Other) return standard;
    for (auto id = static_cast<size_t>(Op::FirstRegistered); id < count_; ++id) {
      const Operator& known = by_id_[id]->description;
      if (known.type == type && known.domain == domain) return static_cast<Op>(id);
    }
    return Op::Other;
  }

  Op add(Operator row) {
    const std::scoped_lock lock(mutex_);
    if (find(row.domain, row.type) != Op::Other) {
      throw RequestError("the operator ", quote(row.type), " of domain ", quote(row.domain), " is registered already");
    }
    if (count_ == by_id_.size()) throw RequestError("the registry holds at most ", by_id_.size(), " operators");
    return append({std::move(row)});
  }

 private:
  Op append(OperatorRow row) {
    by_id_[count_] = &rows_.emplace_back(std::move(row));
    return static_cast<Op>(count_++);
  }

  std::mutex mutex_;
  std::deque<OperatorRow> rows_;
  std::array<OperatorRow*, 4096> by_id_{};
  std::atomic<size_t> count_ = 0;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

Op register_operator(Operator row) { return registry().add(std::move(row)); }

Op find_operator(std::string_view domain, std::string_view type) { return registry().find(domain, type); }

const OperatorRow& row_of(Op op) { return registry().row(op); }

const Operator& operator_of(Op op) { return row_of(op).description; }

void attach_inference(const std::vector<Op>& ops, InferenceFunction infer) {
  for (const Op op : ops) registry().row(op).description.infer = infer;
}

void attach_range(const std::vector<Op>& ops, RangeFunction range) {
  for (const Op op : ops) registry().row(op).description.range = range;
}

std::vector<Op> standard_operators_with(Trait trait) {
  std::vector<Op> ops;
  for (size_t id = 0; id < static_cast<size_t>(Op::FirstRegistered); ++id) {
    if (has_trait(static_cast<Op>(id), trait)) ops.push_back(static_cast<Op>(id));
  }
  return ops;
}

bool has_trait(Op op, Trait trait) {
  const Trait traits = operator_of(op).traits;
  return (traits | trait) == traits;
}

const AttributeValue* default_of(Op op, std::string_view attribute_name, int64_t opset) {
  const AttributeValue* first = nullptr;
  for (const AttributeDefault& entry : operator_of(op).defaults) {
    if (entry.name != attribute_name) continue;
    if (entry.covers(opset)) return &entry.value;
    if (!first) first = &entry.value;
  }
  return first;
}

Attributes defaults_of(Op op, int64_t opset) {
  Attributes attributes;
  for (const AttributeDefault& entry : operator_of(op).defaults) {
    if (entry.covers(opset)) attributes.push_back({entry.name, entry.value});
  }
  return attributes;
}

}  // namespace onnxcut
