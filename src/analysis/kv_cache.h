#pragma once

#include "analysis/walks.h"

/// The inputs of a decoder that keeps the keys and values of earlier tokens, and how their sizes go together.
namespace onnxcut {

/// What an axis of such a model's input counts.
enum class Tokens : uint8_t {
  Past,     ///< Those in the cache.
  New,      ///< Those of this run.
  Total,    ///< Both, as the attention mask does.
  Encoder,  ///< Those that cross-attention reads.
};

/// For examples and estimates: one new token, which makes 128.
constexpr int64_t usual_count(Tokens tokens) { return tokens == Tokens::New ? 1 : tokens == Tokens::Past ? 127 : 128; }

struct KvCache {
  /// The inputs that hold keys or values, those of cross-attention included. Empty for a model without a cache.
  Values tensors;
  /// For each input, its axes that count tokens.
  std::map<const Value*, std::map<size_t, Tokens>> axes;
};

/// Goes by the graph where that tells, and else by the names that exporters use. No rewrite may rely on the result.
KvCache find_kv_cache(const Model& model);

}  // namespace onnxcut
