#pragma once

#include "verify/interface.h"
#include "verify/tally.h"

namespace onnxcut::verify {

/// Two inferred models to be compared.
struct Contest {
  const Model &reference, &other;
  const Interface& interface;
  const Standards& standards;
  const CompareOptions& options;
};

/// Compares the post-processing alone, by putting synthetic values in place of the heads. All else that it reads,
/// such as a second stage's feature maps, is held at what each model computes from `feeds`. Returns false where the
/// models share no head with scores.
bool drive(const Contest& contest, const Feeds& feeds, Tally& tally);

}  // namespace onnxcut::verify
