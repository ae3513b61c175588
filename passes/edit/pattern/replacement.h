#pragma once

#include "onnxcut/passes/pattern.h"

namespace onnxcut {

/// As `parse_fragment`, and what the text declares of a custom operator's outputs is believed. A plugin without a
/// domain gets one.
Model parse_replacement(std::string_view text, const Model* host);

/// A rule for the simplifier that puts `replacement` in the place of each match. Throws InputError for a replacement
/// that cannot suit the pattern. The rule throws RequestError where its nodes would be invalid, or change a type.
Rule replacement_rule(const std::string& name, const Pattern& pattern, const std::string& replacement);

}  // namespace onnxcut
