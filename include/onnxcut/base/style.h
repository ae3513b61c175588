#pragma once

#include "onnxcut/base/text.h"

namespace onnxcut {

/// Emphasis for a terminal. Without `colour` the text comes back as it is.
struct Style {
  bool colour = false;

  std::string bold(std::string_view text) const { return paint("1", text); }
  std::string faint(std::string_view text) const { return paint("2", text); }
  std::string red(std::string_view text) const { return paint("31", text); }
  std::string green(std::string_view text) const { return paint("32", text); }
  std::string yellow(std::string_view text) const { return paint("33", text); }

  std::string paint(std::string_view code, std::string_view text) const {
    return colour ? cat("\x1b[", code, 'm', text, "\x1b[0m") : std::string(text);
  }
};

}  // namespace onnxcut
