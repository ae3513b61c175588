#pragma once

#include <unordered_set>
#include <vector>

namespace onnxcut {

/// Each item where it first occurs.
template <class T>
std::vector<T> without_repeats(std::vector<T> items) {
  std::unordered_set<T> seen;
  std::erase_if(items, [&seen](T item) { return !seen.insert(item).second; });
  return items;
}

}  // namespace onnxcut
