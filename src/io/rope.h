#pragma once

#include "onnxcut/tensor/tensor.h"

namespace onnxcut::io {

/// The contents of a file that is yet to be written: plain bytes, with tensors spliced in that have not been read.
class Rope {
 public:
  /// A place in the rope, valid until something is inserted before it.
  struct Mark {
    size_t text = 0, splices = 0, offset = 0;
  };
  /// Takes the bytes that belong at an offset. It is called from several threads at once.
  using Sink = std::function<void(size_t offset, std::string_view bytes)>;

  size_t size() const { return text_.size() + spliced_bytes_; }
  Mark mark() const { return {text_.size(), splices_.size(), size()}; }

  void append(std::string_view bytes) { text_ += bytes; }
  void append(const Tensor& tensor);
  void insert(const Mark& at, std::string_view bytes);

  /// Deferred tensors are computed on all cores, and only a few exist at a time.
  void write(const Sink& sink) const;
  /// Into a buffer of `size()`.
  void copy_to(char* buffer) const;
  std::string flatten() const;

 private:
  struct Splice {
    size_t at;  // in text_
    Tensor tensor;
  };

  std::string text_;
  std::vector<Splice> splices_;
  size_t spliced_bytes_ = 0;
};

}  // namespace onnxcut::io
