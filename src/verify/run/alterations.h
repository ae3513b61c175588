#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace onnxcut::verify {

/// An edit that the verifier makes to a model before running it, and that may change the results. A comparison names
/// each one, since users run the model without it.
enum class Alteration : uint8_t {
  FloatMatMulNBits,  ///< See `multiply_in_floats`.
  OlderOpset,        ///< The model is too new for ONNX Runtime, and was converted.
  RoundedFloat16,    ///< See `round_after_each_float16_node`.
};
using Alterations = std::set<Alteration>;

/// Whether the edit leaves some of the model unchecked. Otherwise it only holds ONNX Runtime to what the model says.
bool leaves_a_gap(Alteration alteration);

/// A gap's text follows "not reached:", and any other is a note. `models` is such as "the original" or "both models".
std::string describe_alteration(Alteration alteration, std::string_view models);

}  // namespace onnxcut::verify
