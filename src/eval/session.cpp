#include "onnxcut/eval/session.h"

#include <core/session/onnxruntime_cxx_api.h>

#include "onnxcut/base/error.h"
#include "onnxcut/base/progress.h"
#include "onnxcut/io/io.h"

namespace onnxcut {
namespace {

// Started on first need, and never stopped: its destructor would race with other users of the runtime at exit.
Ort::Env& environment() {
  static auto* const env = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "onnxcut");
  return *env;
}

Ort::Value to_runtime(const Tensor& tensor) {
  const Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value value = Ort::Value::CreateTensor(allocator, tensor.shape().data(), tensor.shape().size(),
                                              static_cast<ONNXTensorElementDataType>(tensor.dtype()));
  if (tensor.dtype() != DType::String) {
    tensor.copy_to({static_cast<char*>(value.GetTensorMutableRawData()), tensor.byte_size()});
    return value;
  }
  for (size_t i = 0; i < tensor.strings().size(); ++i) {
    const std::string& text = tensor.strings()[i];
    text.copy(value.GetResizedStringTensorElementBuffer(i, text.size()), text.size());
  }
  return value;
}

Tensor from_runtime(const Ort::Value& value) {
  if (!value || !value.HasValue() || !value.IsTensor()) throw RequestError("an output is not a tensor");
  const auto info = value.GetTensorTypeAndShapeInfo();
  const auto dtype = static_cast<DType>(info.GetElementType());
  if (dtype != DType::String) {
    const size_t length = byte_size(dtype, info.GetShape());
    return {dtype, info.GetShape(),
            length > 0 ? std::string(static_cast<const char*>(value.GetTensorRawData()), length) : ""};
  }
  std::vector<std::string> strings;
  for (size_t i = 0; i < info.GetElementCount(); ++i) strings.push_back(value.GetStringTensorElement(i));
  return Tensor::from_strings(info.GetShape(), std::move(strings));
}

}  // namespace

struct Session::State {
  Ort::Session session;
  std::vector<std::string> outputs;
};

Session::Session(const Model& model, int threads) {
  const ProgressScope unheard({});  // To the user, this is no saving.
  const std::string bytes = serialize(model);
  try {
    Ort::Env& env = environment();
    Ort::SessionOptions options;
    options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetIntraOpNumThreads(threads);
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    options.AddConfigEntry("session.intra_op.allow_spinning", "0");
    state_ = std::make_unique<State>(Ort::Session(env, bytes.data(), bytes.size(), options));
  } catch (const Ort::Exception& error) {
    throw RequestError("ONNX Runtime cannot load the model: ", printable(error.what()));
  }
  for (const Port& port : model.graph().ports()) state_->outputs.push_back(port.name);
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::vector<Tensor> Session::run(const Feeds& feeds) const try {
  std::vector<const char*> input_names;
  std::vector<Ort::Value> inputs;
  for (const auto& [name, tensor] : feeds) {
    input_names.push_back(name.c_str());
    inputs.push_back(to_runtime(tensor));
  }
  std::vector<const char*> output_names;
  for (const std::string& name : state_->outputs) output_names.push_back(name.c_str());
  Ort::RunOptions options;
  options.SetRunLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  std::vector<Tensor> results;
  for (const Ort::Value& value : state_->session.Run(options, input_names.data(), inputs.data(), inputs.size(),
                                                     output_names.data(), output_names.size())) {
    results.push_back(from_runtime(value));
  }
  return results;
} catch (const Ort::Exception& error) {
  throw RequestError("ONNX Runtime cannot run the model: ", printable(error.what()));
}

std::string runtime_version() { return Ort::GetVersionString(); }

}  // namespace onnxcut
