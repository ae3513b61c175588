#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace onnxcut {

/// Where a Tensor's bytes are kept. Derive from it to use bytes of your own without copying them. They must never
/// change, and several threads may read them at once.
class Storage {
 public:
  using Reader = std::function<void(std::string_view)>;

  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  virtual size_t size() const = 0;
  /// Lends all the bytes to `read`, for the length of the call.
  virtual void lend(const Reader& read) const = 0;
  /// A hint that this part of the lent bytes need not stay resident.
  virtual void release(std::string_view /*part*/) const {}
  /// At most the first `count` bytes. Override it where lending them all is expensive.
  virtual std::string first_bytes(size_t count) const;
  /// Into a buffer of `size()`.
  virtual void copy_to(std::span<char> buffer) const;

  /// Hands over the bytes in order, in one or more pieces, and releases each.
  void stream(const Reader& consume) const;
};

}  // namespace onnxcut
