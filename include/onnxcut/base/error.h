#pragma once

#include <stdexcept>

#include "onnxcut/base/text.h"

namespace onnxcut {

/// Base of all errors that are meant for users. The message is made of the constructor's arguments, as by `cat`.
class Error : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Error(std::string_view first, const Parts&... rest) : std::runtime_error(cat(first, rest...)) {}
};

/// Bad usage or a bad file: exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A valid request that cannot be met for this model: exit status 1.
class RequestError : public Error {
 public:
  using Error::Error;
};

}  // namespace onnxcut
