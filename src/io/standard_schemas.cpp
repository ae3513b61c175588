#include "io/standard_schemas.h"

#include <onnx/defs/operator_sets.h>

#include <map>
#include <mutex>

namespace onnxcut::io {
namespace {

struct Version {
  std::string_view type;
  int64_t opset;
  onnx::OpSchema (*build)();
};

// NOLINTNEXTLINE(*-macro-usage)
#define SCHEMA(name, opset) \
  {#name, opset, onnx::GetOpSchema<onnx::ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(Onnx, opset, name)>},
constexpr Version versions[] = {
#include <onnx_schemas.h>
};

}  // namespace

const onnx::OpSchema* standard_schema(std::string_view type, int64_t opset) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, int64_t>, std::optional<onnx::OpSchema>> schemas;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = schemas.try_emplace({std::string(type), opset});
  if (is_new) {
    const Version* newest = nullptr;
    for (const Version& version : versions) {
      if (version.type == type && version.opset <= opset && (!newest || version.opset > newest->opset))
        newest = &version;
    }
    if (newest) entry->second.emplace(newest->build()).Finalize();
  }
  return entry->second ? &*entry->second : nullptr;
}

}  // namespace onnxcut::io
