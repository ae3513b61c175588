#pragma once

#include "verify/run/model_pair.h"

namespace onnxcut::verify {

/// What messages call the two models.
struct ModelNames {
  const char *reference, *other;
};

/// Accumulates trials, each a run of both models on one input, into a Comparison.
class ComparisonBuilder {
 public:
  /// With `saved`, the outputs come from files, and other names, types or layouts are no fault.
  ComparisonBuilder(const Model& reference, const TraitsByOutput& traits, ModelNames names, bool saved);

  /// `input` says what was fed, for the reason of a difference.
  void add(const Trial& trial, std::string_view input);
  void add(const InterfaceChange& change);
  void note(const std::string& text);
  void not_reached(const std::string& text);
  void fail(std::string reason);
  /// Sets the reason to give if, in the end, nothing has been compared.
  void explain_unchecked(std::string reason, bool needs_data = false);

  bool has_failed() const { return comparison.verdict == Verdict::Different; }
  Comparison finish() &&;

  Comparison comparison;
  BranchPaths reference_branches, other_branches;  ///< Those that a compared run entered.

 private:
  void name_alterations();

  const TraitsByOutput& traits_;
  ModelNames names_;
  Alterations reference_alterations_, other_alterations_;
  bool saved_, selects_;
  size_t trials_ = 0;
  std::string unchecked_reason_;
  bool needs_data_ = false;
};

}  // namespace onnxcut::verify
