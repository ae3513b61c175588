#include "edit/interface/regrouping.h"

#include <algorithm>
#include <deque>
#include <utility>

namespace onnxcut {
namespace {

/// The factors of one axis of the result.
struct Group {
  Lengths factors;
  bool starts_inside = false, ends_inside = false;  ///< Its first or last factor is a piece of the input's.

  bool changes() const { return std::ranges::any_of(factors, &Length::changes); }
};

/// Takes factors from the front until their old lengths multiply to `size`. Only unchanged ones may be divided.
std::optional<Group> take(std::deque<Length>& left, int64_t size) {
  Group group;
  if (size == 1 && !left.empty() && left.front().old == 1) {
    group.factors.push_back(left.front());
    left.pop_front();
  }
  while (size > 1) {
    if (left.empty()) return std::nullopt;
    const Length next = left.front();
    left.pop_front();
    if (size % next.old == 0) {
      if (next.old > 1) group.factors.push_back(next);
      size /= next.old;
    } else if (!next.changes() && next.old % size == 0) {
      group.factors.push_back({size, size});
      group.ends_inside = true;
      left.push_front({next.old / size, next.old / size});
      size = 1;
    } else if (!next.changes() && !left.empty() && !left.front().changes()) {
      left.front().old = left.front().now *= next.old;
    } else {
      return std::nullopt;
    }
  }
  return group;
}

/// A new axis of size 1 beside a changed one may count windows that happened to be as long as that.
bool may_count_windows(const Group& a, const Group& b) {
  return (a.factors.empty() && b.changes()) || (b.factors.empty() && a.changes());
}

/// With a piece of its neighbour, a changed axis may as well be cut into chunks of a fixed length or number. The usual
/// exception is a head's last axis, as in [H, W, anchors * 4] to [H * W * anchors, 4].
bool may_be_chunked(const Group& group, bool keeps_width) {
  if (!group.changes()) return false;
  return group.starts_inside || (group.ends_inside && keeps_width && group.factors[group.factors.size() - 2].changes());
}

}  // namespace

Lengths Regrouping::factors_of(Length axis) const {
  const auto found = merges_.find(axis);
  return found != merges_.end() && found->second.size() == 1 ? *found->second.begin() : Lengths{axis};
}

std::optional<Regrouping::Sizes> Regrouping::new_sizes(const Lengths& input, const Ints& old_result,
                                                       bool may_add_units) {
  std::deque<Length> left;
  for (const Length axis : input) {
    // An axis of size 1 leaves no trace of where it went.
    if (axis.old < 1 || (axis.old == 1 && axis.changes())) return std::nullopt;
    std::ranges::copy(factors_of(axis), std::back_inserter(left));
  }
  std::vector<Group> groups;
  bool is_inside = false;
  for (const int64_t size : old_result) {
    std::optional<Group> group = take(left, size);
    if (!group) return std::nullopt;
    if (size > 1) group->starts_inside = std::exchange(is_inside, group->ends_inside);
    groups.push_back(std::move(*group));
  }

  Sizes result{.is_unambiguous =
                   may_add_units || std::ranges::adjacent_find(groups, may_count_windows) == groups.end()};
  for (const Group& group : groups) {
    Length merged{1, 1};
    for (const Length factor : group.factors) {
      merged.old *= factor.old;
      if (__builtin_mul_overflow(merged.now, factor.now, &merged.now)) return std::nullopt;
    }
    if (merged.changes() && group.factors.size() > 1) merges_[merged].insert(group.factors);
    result.sizes.push_back(merged.now);
    result.is_unambiguous = result.is_unambiguous && !may_be_chunked(group, keeps_width_);
  }
  return result;
}

}  // namespace onnxcut
