#pragma once

#include "edit/interface/derive_sizes.h"

namespace onnxcut {

struct Adaptation {
  std::optional<std::string> obstacle;  ///< Why a node cannot run, or may still assume the old sizes.
  std::vector<const Node*> changed;     ///< The Reshapes, Resizes and Expands that have new sizes.
  /// The Resizes and Expands that need a `SizeIntent`. If there are any, nothing else has been looked at.
  std::vector<const Node*> ambiguous;
};

/// An exporter that traces one input size writes that size, and what follows from it, into constants. `resized` is the
/// inferred `original` with other input shapes. Derives again the sizes that can be, looks for any other such constant,
/// and infers the model.
Adaptation adapt_to_input_sizes(const Model& original, Model& resized, const SizeIntents& intents);

}  // namespace onnxcut
