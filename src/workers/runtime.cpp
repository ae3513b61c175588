// The worker that holds ONNX Runtime. It keeps any number of sessions, and meets one request at a time.
#define ORT_API_MANUAL_INIT
#include <core/session/onnxruntime_cxx_api.h>

#include <algorithm>

#include "base/system.h"
#include "eval/protocol.h"
#include "onnxcut/base/error.h"

namespace onnxcut::eval {
namespace {

using Tensors = std::map<std::string, Tensor>;

/// ONNX Runtime numbers element types in the order in which it took them up, which is not ONNX's. Its library may be
/// newer than its headers, which then lack the last names.
constexpr auto types_in_runtime_order = std::to_array<DType>({
    DType::Undefined,      DType::Float32,    DType::UInt8,        DType::Int8,           DType::UInt16,
    DType::Int16,          DType::Int32,      DType::Int64,        DType::String,         DType::Bool,
    DType::Float16,        DType::Float64,    DType::UInt32,       DType::UInt64,         DType::Complex64,
    DType::Complex128,     DType::BFloat16,   DType::Float8E4M3FN, DType::Float8E4M3FNUZ, DType::Float8E5M2,
    DType::Float8E5M2FNUZ, DType::UInt4,      DType::Int4,         DType::Float4E2M1,     DType::UInt2,
    DType::Int2,           DType::Float8E8M0,
});
static_assert(types_in_runtime_order[ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2] == DType::Int2);

ONNXTensorElementDataType to_runtime(DType dtype) {
  const auto* found = std::ranges::find(types_in_runtime_order, dtype);
  if (found == types_in_runtime_order.end()) throw RequestError("it takes no tensors of ", dtype);
  return static_cast<ONNXTensorElementDataType>(found - types_in_runtime_order.begin());
}

DType from_runtime(ONNXTensorElementDataType type) {
  const auto number = static_cast<size_t>(type);
  if (number >= types_in_runtime_order.size()) throw RequestError("an output has an unknown element type");
  return types_in_runtime_order.at(number);
}

/// A value that shares the tensor's bytes, which a received tensor owns. Strings are copied.
Ort::Value to_runtime(const Tensor& tensor) {
  const Ort::AllocatorWithDefaultOptions allocator;
  const Ints& shape = tensor.shape();
  Ort::Value value(nullptr);
  if (tensor.dtype() != DType::String) {
    tensor.lend([&](std::string_view bytes) {
      value = Ort::Value::CreateTensor(allocator.GetInfo(), const_cast<char*>(bytes.data()), bytes.size(), shape.data(),
                                       shape.size(), to_runtime(tensor.dtype()));
    });
    return value;
  }
  value = Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), to_runtime(tensor.dtype()));
  for (size_t i = 0; i < tensor.strings().size(); ++i) {
    const std::string& text = tensor.strings()[i];
    text.copy(value.GetResizedStringTensorElementBuffer(i, text.size()), text.size());
  }
  return value;
}

Tensor from_runtime(const Ort::Value& value) {
  if (!value || !value.HasValue() || !value.IsTensor()) throw RequestError("an output is not a tensor");
  const auto info = value.GetTensorTypeAndShapeInfo();
  const DType dtype = from_runtime(info.GetElementType());
  if (dtype == DType::String) {
    std::vector<std::string> strings;
    for (size_t i = 0; i < info.GetElementCount(); ++i) strings.push_back(value.GetStringTensorElement(i));
    return Tensor::from_strings(info.GetShape(), std::move(strings));
  }
  const size_t length = byte_size(dtype, info.GetShape());
  std::string bytes = length > 0 ? std::string(static_cast<const char*>(value.GetTensorRawData()), length) : "";
  // Kernels may leave anything in the bits after the last element of a packed type.
  if (const size_t used = info.GetElementCount() * bit_width(dtype) % 8; used > 0) {
    bytes.back() = static_cast<char>(static_cast<uint8_t>(bytes.back()) & ((1U << used) - 1));
  }
  return {dtype, info.GetShape(), std::move(bytes)};
}

const OrtApiBase& library() {
  static const OrtApiBase* const base = [] {
    // Official builds report to their makers unless this is set before they start.
    os::set_environment_variable("ORT_DISABLE_TELEMETRY", "1");
    return reinterpret_cast<decltype(&OrtGetApiBase)>(os::load_function("libonnxruntime.so", "OrtGetApiBase"))();
  }();
  return *base;
}

Ort::Env& environment() {
  static Ort::Env env = [] {
    const OrtApi* api = library().GetApi(ORT_API_VERSION);
    if (!api) throw RequestError("version ", library().GetVersionString(), " is older than 1.", ORT_API_VERSION);
    Ort::InitApi(api);
    Ort::Env started(ORT_LOGGING_LEVEL_FATAL, "onnxcut");
    started.DisableTelemetryEvents();
    return started;
  }();
  return env;
}

class LoadedModel {
 public:
  LoadedModel(std::string_view proto, Tensors weights, int threads) : weights_(std::move(weights)) {
    Ort::SessionOptions options;
    options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetIntraOpNumThreads(threads);
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    options.AddConfigEntry("session.intra_op.allow_spinning", "0");
    // An arena grows by doubling and keeps what it took, and so would hide what a run needs from the limit.
    options.DisableCpuMemArena().DisableMemPattern();
    session_ = Ort::Session(environment(), proto.data(), proto.size(), options);
    outputs_ = session_.GetOutputNames();
  }

  std::vector<Tensor> run(Tensors feeds) {
    feeds.insert(weights_.begin(), weights_.end());
    std::vector<const char*> input_names, output_names;
    std::vector<Ort::Value> inputs;
    for (const auto& [name, tensor] : feeds) {
      input_names.push_back(name.c_str());
      inputs.push_back(to_runtime(tensor));
    }
    for (const std::string& name : outputs_) output_names.push_back(name.c_str());
    Ort::RunOptions options;
    options.SetRunLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    std::vector<Tensor> results;
    for (Ort::Value& value : session_.Run(options, input_names.data(), inputs.data(), inputs.size(),
                                          output_names.data(), output_names.size())) {
      results.push_back(from_runtime(Ort::Value(std::move(value))));
    }
    return results;
  }

 private:
  Ort::Session session_{nullptr};
  std::vector<std::string> outputs_;
  Tensors weights_;  ///< Those that the ModelProto leaves out.
};

/// Does the work, and begins the reply with its outcome. Returns whether it was done.
bool attempt(Channel& parent, const Request& request, const std::function<void()>& work) {
  std::string reason;
  bool has_started = false;
  try {
    environment();
    has_started = true;
    os::limit_memory_growth(request.memory);
    work();
    parent.write(Outcome::Done);
    return true;
  } catch (const std::exception& error) {
    reason = error.what();
  }
  // The runtime has no error code for this.
  if (reason.find("bad_alloc") != std::string::npos || reason.find("Failed to allocate") != std::string::npos) {
    parent.write(Outcome::OutOfMemory);
  } else {
    parent.write(has_started ? Outcome::Failed : Outcome::NoRuntime);
    parent.write_string(reason);
  }
  return false;
}

/// Loads the runtime while the parent may still be busy.
void prepare() try {
  environment();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): each request tries again, and gives the reason
}

void answer(Channel& parent) {
  static std::map<uint64_t, LoadedModel> models;
  const auto request = parent.read<Request>();
  // The last request's limit must not keep this one from being read.
  os::limit_memory_growth(os::physical_memory());
  switch (request.command) {
    case Command::Version:
      if (attempt(parent, request, library)) parent.write_string(library().GetVersionString());
      break;
    case Command::Load: {
      const std::string proto = parent.read_string();
      Tensors weights = read_named_tensors(parent);
      attempt(parent, request,
              [&] { models.try_emplace(request.session, proto, std::move(weights), request.threads); });
      break;
    }
    case Command::Run: {
      Tensors feeds = read_named_tensors(parent);
      std::vector<Tensor> results;
      if (!attempt(parent, request, [&] { results = models.at(request.session).run(std::move(feeds)); })) break;
      parent.write(results.size());
      for (const Tensor& tensor : results) write_tensor(parent, tensor);
      break;
    }
    case Command::Unload: models.erase(request.session); break;
  }
}

}  // namespace
}  // namespace onnxcut::eval

int main() { onnxcut::serve(onnxcut::eval::answer, onnxcut::eval::prepare); }
