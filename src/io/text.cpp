#include <onnx/defs/parser.h>

#include "onnxcut/base/error.h"
#include "onnxcut/io/io.h"

namespace onnxcut {

Model parse_text(std::string_view text) {
  onnx::ModelProto proto;
  std::string problem;
  try {
    const auto status = onnx::OnnxParser::Parse(proto, std::string(text).c_str());
    if (!status.IsOK()) problem = status.ErrorMessage();
  } catch (const std::exception& error) {  // a number that is out of range
    problem = error.what();
  }
  if (!problem.empty()) throw InputError("not valid ONNX text: ", printable(problem));
  return load_bytes(proto.SerializeAsString());
}

}  // namespace onnxcut
