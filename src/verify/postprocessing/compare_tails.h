#pragma once

#include "verify/comparison_builder.h"
#include "verify/interface.h"

namespace onnxcut::verify {

/// Two inferred models to be compared.
struct ComparisonContext {
  const Model &reference, &other;
  const Interface& interface;
  const Criteria& criteria;
  const CompareOptions& options;
};

/// Compares the post-processing alone, by putting synthetic values in place of the heads. All else that it reads,
/// such as a second stage's feature maps, is held at what each model computes from `feeds`. Returns false where the
/// models share no head with scores.
bool compare_tails(const ComparisonContext& context, const Feeds& feeds, ComparisonBuilder& builder);

}  // namespace onnxcut::verify
