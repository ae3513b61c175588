#include "job/verification.h"

namespace onnxcut {

Verification verify_stretches(const std::vector<Stretch>& /*stretches*/, const Job& /*job*/) {
  return {.lines = {"not verified: this build cannot compare models"}};
}

}  // namespace onnxcut
