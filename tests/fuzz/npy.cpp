#include "onnxcut/data/npy.h"

#include "fuzz.h"

void fuzz(std::string_view bytes) { onnxcut::parse_npy(bytes).bytes(); }
