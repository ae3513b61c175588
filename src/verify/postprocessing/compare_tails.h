#pragma once

#include "verify/comparison_builder.h"
#include "verify/interface.h"
#include "verify/postprocessing/find_heads.h"

namespace onnxcut::verify {

/// Two inferred models to be compared.
struct ComparisonContext {
  const Model &reference, &other;
  const Interface& interface;
  const Criteria& criteria;
  const CompareOptions& options;
  const std::vector<Head>& heads;  ///< Those that the models share.
};

/// The tensors of the reference, and of the other model, that `compare_tails` needs from a run on real inputs.
std::pair<Values, Values> tensors_before_tails(const Model& reference, const Model& other,
                                               const std::vector<Head>& heads);

/// Compares the post-processing alone, by putting synthetic values in place of the heads. All else that it reads,
/// such as a second stage's feature maps, is held at what each model computes from `feeds`. Returns false where the
/// models share no head with scores. `recorded` has tensors that a run on `feeds` has already given; the models run
/// again only for the others.
bool compare_tails(const ComparisonContext& context, const Feeds& feeds, const RecordedTensors& recorded,
                   ComparisonBuilder& builder);

}  // namespace onnxcut::verify
