#pragma once

#include "onnxcut/eval/session.h"

namespace onnxcut {

struct Trial {
  Feeds feeds;
  std::vector<Tensor> results;
};

/// Runs an inferred model on the inputs that `compare` would. Throws RequestError where ONNX Runtime cannot.
class Sampler {
 public:
  explicit Sampler(const Model& model) : model_(model), session_(model, 0) {}

  const Session& session() const { return session_; }
  /// The same `round` has the same sizes for every seed.
  Trial generated(uint64_t seed, size_t round) const;
  /// `data` is spelled as for --data.
  std::vector<Trial> given(const std::vector<std::string>& data) const;

 private:
  const Model& model_;
  Session session_;
};

}  // namespace onnxcut
