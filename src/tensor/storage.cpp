#include "onnxcut/tensor/storage.h"

#include <algorithm>

namespace onnxcut {

void Storage::stream(const Reader& consume) const {
  constexpr size_t piece_bytes = 4 << 20;
  lend([&](std::string_view bytes) {
    for (size_t done = 0; done < bytes.size(); done += piece_bytes) {
      const std::string_view piece = bytes.substr(done, piece_bytes);
      consume(piece);
      release(piece);
    }
  });
}

std::string Storage::first_bytes(size_t count) const {
  std::string result;
  lend([&](std::string_view bytes) {
    result = bytes.substr(0, count);
    release(bytes.substr(0, count));
  });
  return result;
}

void Storage::copy_to(std::span<char> buffer) const {
  char* next = buffer.data();
  stream([&next](std::string_view piece) { next = std::ranges::copy(piece, next).out; });
}

}  // namespace onnxcut
