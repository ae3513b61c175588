#pragma once

#include <cstdint>
#include <string_view>

namespace onnx {
class OpSchema;
}

namespace onnxcut::io {

/// As libonnx's registry answers for the default domain. That builds all 600 schemas first, and this only the one.
const onnx::OpSchema* standard_schema(std::string_view type, int64_t opset);

}  // namespace onnxcut::io
