#pragma once

#include <map>

#include "partition/partition.h"

/// The host parts of a partition as C99. docs/generated-c.md describes the result.
namespace onnxcut {

/// The form in which the generated code takes the network parts' outputs.
struct ChipOutputs {
  DType dtype = DType::Float32;  ///< An int8 or uint8 tensor is followed by its scale and its zero point.
  bool channels_last = false;    ///< Of tensors that have four axes.
};

/// A member of a function's struct of inputs or of outputs.
struct CField {
  std::string field, tensor;
  Type type;
  std::string holds;  ///< "scale" or "zero_point" of the tensor; empty for the tensor itself.
};

struct CFunction {
  std::string name;
  std::vector<CField> inputs, outputs;
  size_t workspace_bytes = 0;
};

struct CProgram {
  std::string header_name, header, source_name, source;
  std::map<size_t, CFunction> functions;  ///< By the number of the part.
};

/// The host parts may hold tail operators. Throws RequestError, which names each node that has no form in C.
CProgram emit_c(const Partition& partition, std::string_view name, const ChipOutputs& chip);

std::string signature_of(const CFunction& function);

}  // namespace onnxcut
