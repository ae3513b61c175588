#pragma once

#include <map>

#include "flow/flow.h"
#include "onnxcut/verify/compare.h"

namespace onnxcut::verify {

/// What the graph tells about how an output should be compared.
struct OutputTraits {
  enum class Rows : uint8_t {
    None,
    Counted,  ///< The data decides how many rows it has, along `axis`.
    Fixed,    ///< It has room for a fixed number of selected rows.
    Inner,    ///< A tensor inside the post-processing. The other model must have each of its rows, and may have more.
  };
  Rows rows = Rows::None;
  size_t axis = 0;
  std::optional<size_t> limit;  ///< The most rows that it can have.
  bool is_set = false;          ///< Its rows are detections, whose order is no part of the result.
  bool is_random = false;
  bool can_tip = false;  ///< It follows a decision, so that the least change upstream may change it much.
  double rounding = 0;   ///< See `rounding_of`.
};

using TraitsByOutput = std::map<std::string, OutputTraits>;

/// For each output of an inferred model.
TraitsByOutput traits_of(const Model& model);

/// Whether the least change of a real operand may change its result much: a comparison, a ranking or a rounding.
bool decides(const Node& node);
/// All that follows a decision on the elements of `sources`. Those on sizes and constants always come out the same.
ValueSet after_decisions(const Model& model, const Values& sources);

/// Whether the name is one that tools give to a number of valid rows.
bool names_a_count(std::string_view name);
bool names_an_overflow(std::string_view name);
/// The name without the "_1" that is added where it was taken.
std::string_view without_number(std::string_view name);

}  // namespace onnxcut::verify
