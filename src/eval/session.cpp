#include "onnxcut/eval/session.h"

#include <core/session/onnxruntime_cxx_api.h>

#include "base/stoppable.h"
#include "ir/weight_inputs.h"
#include "onnxcut/base/error.h"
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

/// Another handle on the same bytes.
Ort::Value view_of(Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const Ints shape = info.GetShape();
  return Ort::Value::CreateTensor(value.GetTensorMemoryInfo(), value.GetTensorMutableRawData(),
                                  value.GetTensorSizeInBytes(), shape.data(), shape.size(), info.GetElementType());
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

/// Protobuf holds at most 2 GB. A larger model leaves its weights out, to be fed like inputs on each run.
std::pair<std::string, Feeds> serialize_any_size(const Model& model) {
  constexpr size_t least_weight = 4096;
  try {
    return {serialize(model), {}};
  } catch (const RequestError&) {
    const Model light = model.clone();
    Feeds weights = turn_weights_into_inputs(light.graph(), least_weight);
    return {serialize(light), std::move(weights)};
  }
}

}  // namespace

struct Session::State {
  Ort::Session session;
  std::vector<std::string> outputs;
  std::map<std::string, Ort::Value> weights;  ///< Those that the serialized model leaves out.
};

Session::Session(const Model& model, int threads) {
  try {
    run_stoppable([&](const std::stop_token& stop) {
      const auto [bytes, weights] = serialize_any_size(model);
      Ort::Env& env = environment();
      Ort::SessionOptions options;
      options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetIntraOpNumThreads(threads);
      options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
      options.AddConfigEntry("session.intra_op.allow_spinning", "0");
      const std::stop_callback cancel(stop, [&options] { options.SetLoadCancellationFlag(true); });
      state_ = std::make_unique<State>(Ort::Session(env, bytes.data(), bytes.size(), options));
      for (const auto& [name, tensor] : weights) {
        repeat_progress();
        state_->weights.emplace(name, to_runtime(tensor));
      }
    });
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
  for (auto& [name, weight] : state_->weights) {
    if (feeds.contains(name)) continue;
    input_names.push_back(name.c_str());
    inputs.push_back(view_of(weight));
  }
  std::vector<const char*> output_names;
  for (const std::string& name : state_->outputs) output_names.push_back(name.c_str());
  Ort::RunOptions options;
  options.SetRunLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  std::vector<Tensor> results;
  run_stoppable([&](const std::stop_token& stop) {
    const std::stop_callback cancel(stop, [&options] { options.SetTerminate(); });
    for (const Ort::Value& value : state_->session.Run(options, input_names.data(), inputs.data(), inputs.size(),
                                                       output_names.data(), output_names.size())) {
      results.push_back(from_runtime(value));
    }
  });
  return results;
} catch (const Ort::Exception& error) {
  throw RequestError("ONNX Runtime cannot run the model: ", printable(error.what()));
}

std::string runtime_version() { return Ort::GetVersionString(); }

}  // namespace onnxcut
