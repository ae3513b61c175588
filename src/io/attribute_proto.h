#pragma once

#include "io/tensor_proto.h"
#include "onnxcut/ir/attribute.h"

/// AttributeProto, in both directions. The caller deals with the GraphProtos in it.
namespace onnxcut::io {

Attribute read_attribute(std::string_view message, Source& source,
                         const std::function<Graph*(std::string_view)>& read_graph);

void write_attribute(Encoder& out, const Attribute& attribute, DataFile* data_file,
                     const std::function<void(const Graph&)>& write_graph);

}  // namespace onnxcut::io
