#pragma once

#include <unordered_map>

#include "edit/float16/convert.h"

namespace onnxcut {

/// The nodes of the main graph and of branches that float16 would harm, each with the reason. `wide` are the tensors
/// that were measured to be too large for it.
std::unordered_map<const Node*, std::string_view> nodes_needing_float32(const Model& model,
                                                                        const Float16Options& options,
                                                                        const Values& wide);

}  // namespace onnxcut
