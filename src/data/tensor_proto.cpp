#include <onnx/onnx_pb.h>

#include "io/proto.h"
#include "onnxcut/base/error.h"
#include "onnxcut/data/files.h"

namespace onnxcut {

NamedTensor parse_tensor_proto(std::string_view bytes) {
  onnx::TensorProto proto;
  if (!proto.ParseFromString(bytes) || proto.data_type() == onnx::TensorProto::UNDEFINED) {
    throw InputError("it is not a .npy, .npz or TensorProto (.pb) file");
  }
  return {proto.name(), parse_tensor(bytes)};
}

}  // namespace onnxcut
