#pragma once

#include <map>

#include "onnxcut/base/remedy.h"
#include "onnxcut/datum/datum.h"

namespace onnxcut {

/// The name, where the datum is "${name}" and no more.
std::optional<std::string> sole_reference(const Datum& datum);
/// The error for a parameter that is needed and has no value.
Remediable<InputError> unset_parameter(std::string_view reason, const std::string& name);

/// Where a parameter's value comes from.
struct Provenance {
  std::string folder;       ///< Where its paths start.
  bool is_setting = false;  ///< It was typed, as for --set, where commas separate the items of a list.
};

/// The values of one recipe's parameters.
class Params {
 public:
  /// `budget` is how many more bytes all expansions may make, so that a short recipe cannot fill the memory.
  Params(const Datum* defaults, std::string folder, size_t& budget);

  std::vector<std::string> names() const;
  /// Overrides a default. False where there is no such parameter.
  bool set(const std::string& name, const Datum& value, const Provenance& provenance);

  /// "${name}" alone becomes the value, whatever its type; inside other text it becomes text. "$${" is a plain "${".
  Datum expand(const Datum& written) const;
  /// The provenance of the parameter where `written` is "${name}", or else this recipe's own.
  const Provenance& provenance_of(const Datum& written) const;

  /// Both charge the budget, and throw InputError where it is used up.
  void spend(size_t bytes) const;
  void spend_on(const Datum& datum) const;

 private:
  struct Param {
    Datum value;
    Provenance provenance;
  };
  const Param& find(const std::string& name) const;
  std::string expand_text(std::string_view text) const;

  std::map<std::string, Param> params_;
  Provenance recipe_;
  size_t* budget_;
};

inline constexpr size_t max_expanded_bytes = size_t{64} << 20;

}  // namespace onnxcut
