#pragma once

#include <map>

#include "onnxcut/ir/model.h"

namespace onnxcut {

using Feeds = std::map<std::string, Tensor>;

/// A model loaded into ONNX Runtime, with its graph optimisations off. Throws RequestError, with the runtime's reason,
/// where it cannot load or run the model.
class Session {
 public:
  /// 0 threads means one for each core.
  explicit Session(const Model& model, int threads = 1);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// One tensor for each output, in order.
  std::vector<Tensor> run(const Feeds& feeds) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string runtime_version();

}  // namespace onnxcut
