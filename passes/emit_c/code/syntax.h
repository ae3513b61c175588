#pragma once

#include <set>

#include "onnxcut/base/text.h"
#include "onnxcut/tensor/tensor.h"

/// Spelling things in C that C++ reads the same way.
namespace onnxcut::emit {

using Texts = std::vector<std::string>;

/// In parentheses, unless it binds as tightly as a name.
std::string grouped(const std::string& expression);
/// The pattern with $0, $1, ... replaced by the operands, in parentheses where they need them.
std::string substitute(std::string_view pattern, const Texts& operands);
std::string indented(std::string_view lines);
/// `head` and a body in braces.
std::string block(std::string_view head, std::string_view body);

/// Lower-case letters, digits and single underscores from any name. It is no keyword, and starts with a letter.
std::string identifier(std::string_view name);
/// Users' text in a comment, where it can neither end the comment nor form a trigraph.
std::string comment(std::string_view text);
void collect_identifiers(std::string_view code, std::set<std::string, std::less<>>& identifiers);

bool has_c_type(DType dtype);
/// The type that C computes in: float for float16, and uint8_t for bool.
std::string c_type(DType dtype);
/// The type in a caller's tensor, where a float16 is its 16 bits.
std::string port_type(DType dtype);
std::string literal(double number, DType dtype);
/// One for each element.
Texts literals(const Tensor& tensor);

/// The pattern with each `#` replaced by the suffix of libm's functions for this type.
std::string for_type(std::string_view pattern, DType dtype);
/// `total` after one more `term`, where `how` is add, mul, max or min. A maximum or a minimum ignores NaN.
std::string accumulated(std::string_view how, DType dtype, const std::string& total, const std::string& term);
std::string neutral_element(std::string_view how, DType dtype);

}  // namespace onnxcut::emit
