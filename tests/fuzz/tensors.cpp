// The .npy, .npz and .pb files that --data and --expect take.
#include "fuzz.h"
#include "onnxcut/data/files.h"

void fuzz(std::string_view bytes) {
  for (const onnxcut::NamedTensor& named : onnxcut::parse_tensors(bytes)) named.tensor.bytes();
}
