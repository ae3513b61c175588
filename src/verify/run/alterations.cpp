#include "verify/run/alterations.h"

#include "onnxcut/base/text.h"

namespace onnxcut::verify {

bool leaves_a_gap(Alteration alteration) { return alteration != Alteration::RoundedFloat16; }

std::string describe_alteration(Alteration alteration, std::string_view models) {
  switch (alteration) {
    case Alteration::FloatMatMulNBits:
      return cat("the int8 kernel of MatMulNBits, whose results differ, since ", models,
                 " ran in floats with accuracy_level 4 removed");
    case Alteration::OlderOpset:
      return cat("an opset that is too new for ONNX Runtime, since onnxcut converted ", models,
                 " to an older one for the run");
    case Alteration::RoundedFloat16:
      return cat(models, " ran with each float16 result rounded, as on a chip; ONNX Runtime's CPU kernels round less");
  }
  return {};
}

}  // namespace onnxcut::verify
