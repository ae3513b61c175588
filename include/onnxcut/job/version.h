#pragma once

#include <string>

namespace onnxcut {

struct Versions {
  std::string onnxcut, onnx, onnxruntime;
};

Versions versions();

}  // namespace onnxcut
