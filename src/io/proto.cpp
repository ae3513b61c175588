#include "io/proto.h"

#include <onnx/defs/schema.h>

#include "io/attribute_proto.h"
#include "io/limits.h"
#include "io/standard_schemas.h"

namespace onnxcut {

const onnx::OpSchema* find_schema(const std::string& type, int64_t opset, const std::string& domain) {
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto range = ranges.find(domain);
  if (range == ranges.end() || opset < 1) return nullptr;
  // infer/newest_opsets.h has what the opsets after libonnx's change.
  if (domain.empty() && io::limits::knows_opset(opset)) opset = std::min<int64_t>(opset, range->second.second);
  if (opset > range->second.second) return nullptr;
  if (domain.empty()) return io::standard_schema(type, opset);
  return onnx::OpSchemaRegistry::Schema(type, static_cast<int>(opset), domain);
}

std::string serialize_attribute(const Attribute& attribute) {
  return io::encode([&](io::Encoder& out) { io::write_attribute(out, attribute, nullptr, [](const Graph&) {}); });
}

std::string serialize_tensor(const Tensor& tensor) {
  return io::encode([&](io::Encoder& out) { io::write_tensor(out, tensor, {}, nullptr); });
}

Tensor parse_tensor(std::string_view bytes) {
  io::Source in_memory;
  return io::read_tensor(bytes, in_memory).tensor;
}

}  // namespace onnxcut
