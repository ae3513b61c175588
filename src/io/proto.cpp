#include "io/proto.h"

#include "io/attribute_proto.h"

namespace onnxcut {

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
