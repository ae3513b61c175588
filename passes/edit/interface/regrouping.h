#pragma once

#include <map>
#include <set>

#include "onnxcut/ir/graph.h"

namespace onnxcut {

/// The length of an axis, or a factor of it, at the old input size and at the new one.
struct Length {
  int64_t old, now;

  bool changes() const { return old != now; }
  auto operator<=>(const Length&) const = default;
};
using Lengths = std::vector<Length>;

/// Reads each Reshape as merging axes, splitting those whose length stays, and undoing an earlier merge.
class Regrouping {
 public:
  /// `keeps_width` says that an image's height changes alone, so that the axis after a changed one may be its width.
  explicit Regrouping(bool keeps_width) : keeps_width_(keeps_width) {}

  struct Sizes {
    Ints sizes;
    bool is_unambiguous = true;  ///< If not, they hold only where the Reshape's own -1 or Shape gives them too.
  };
  /// The new sizes of the result. Nothing where the Reshape cuts a changed axis in any other way, since either part may
  /// be the one that follows the size. `may_add_units` says that its new axes of size 1 are known to be just that.
  std::optional<Sizes> new_sizes(const Lengths& input, const Ints& old_result, bool may_add_units);

 private:
  Lengths factors_of(Length axis) const;

  bool keeps_width_;
  std::map<Length, std::set<Lengths>> merges_;  ///< The axes that were merged into one of this length.
};

}  // namespace onnxcut
