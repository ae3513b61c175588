#include "onnxcut/job/version.h"

#include "onnxcut/eval/session.h"

namespace onnxcut {

Versions versions() { return {ONNXCUT_VERSION, ONNXCUT_ONNX_VERSION, runtime_version()}; }

}  // namespace onnxcut
