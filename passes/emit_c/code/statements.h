#pragma once

#include <map>
#include <ranges>

#include "emit_c/code/syntax.h"

namespace onnxcut::emit {

/// Statements or declarations in order. A definition that nothing after it uses is left out, so that code may be
/// generated and then dropped, and compilers find nothing unused to warn about.
class Statements {
 public:
  void add(std::string text) { items_.push_back({std::move(text), {}}); }
  void define(std::string name, std::string text) { items_.push_back({std::move(text), std::move(name)}); }

  /// `used` has the identifiers of the code that follows, and gains those of the result.
  std::string text(std::set<std::string, std::less<>>& used, std::string_view separator = "\n") const {
    std::vector<const std::string*> kept;
    for (const Item& item : items_ | std::views::reverse) {
      if (!item.defines.empty() && !used.contains(item.defines)) continue;
      collect_identifiers(item.text, used);
      kept.push_back(&item.text);
    }
    std::string text;
    for (const std::string* item : kept | std::views::reverse) text += cat(*item, separator);
    return text;
  }

 private:
  struct Item {
    std::string text, defines;
  };
  std::vector<Item> items_;
};

}  // namespace onnxcut::emit
