#include "io/rope.h"

#include "io/parallel.h"
#include "onnxcut/base/progress.h"

namespace onnxcut::io {
namespace {

/// Below this, a tensor is not worth a write of its own.
constexpr size_t splice_bytes = 1024;

}  // namespace

void Rope::append(const Tensor& tensor) {
  if (tensor.byte_size() < splice_bytes) {
    tensor.stream([this](std::string_view piece) { text_ += piece; });
    return;
  }
  splices_.push_back({text_.size(), tensor});
  spliced_bytes_ += tensor.byte_size();
}

void Rope::insert(const Mark& at, std::string_view bytes) {
  text_.insert(at.text, bytes);
  for (size_t i = at.splices; i < splices_.size(); ++i) splices_[i].at += bytes.size();
}

void Rope::write(const Sink& sink) const {
  std::vector<const Tensor*> tensors;
  std::vector<size_t> offsets;
  size_t written = 0, offset = 0;
  const auto write_text = [&](size_t end) {
    if (end > written) sink(offset, std::string_view(text_).substr(written, end - written));
    offset += end - written;
    written = end;
  };
  for (const Splice& splice : splices_) {
    write_text(splice.at);
    tensors.push_back(&splice.tensor);
    offsets.push_back(offset);
    offset += splice.tensor.byte_size();
  }
  write_text(text_.size());
  read_in_parallel(tensors, [&](size_t index) {
    tensors[index]->stream([&](std::string_view piece) {
      report_progress("writing", offsets[index], size());
      sink(offsets[index], piece);
      offsets[index] += piece.size();
    });
  });
}

void Rope::copy_to(char* buffer) const {
  write([buffer](size_t offset, std::string_view piece) { piece.copy(buffer + offset, piece.size()); });
}

std::string Rope::flatten() const {
  std::string bytes(size(), '\0');
  copy_to(bytes.data());
  return bytes;
}

}  // namespace onnxcut::io
