#include "onnxcut/infer/defaults.h"

#include <onnx/defs/schema.h>

#include <algorithm>

namespace onnxcut {

Attributes default_attributes(int64_t opset, Op op) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(std::string(to_string(op)), static_cast<int>(opset));
  if (!schema) return {};
  Attributes defaults;
  for (const auto& [name, attribute] : schema->attributes()) {
    const onnx::AttributeProto& value = attribute.default_value;
    if (value.has_i()) defaults.push_back({name, value.i()});
    if (value.has_f()) defaults.push_back({name, value.f()});
    if (value.has_s()) defaults.push_back({name, value.s()});
    if (value.ints_size() > 0) defaults.push_back({name, Ints(value.ints().begin(), value.ints().end())});
  }
  std::ranges::sort(defaults, {}, &Attribute::name);
  return defaults;
}

}  // namespace onnxcut
