#pragma once

#include "onnxcut/ir/model.h"

/// The fields of a ModelProto that otherwise only ride along in `Model::extra`.
namespace onnxcut {

void set_producer_name(Model& model, std::string_view name);
void set_doc_string(Model& model, std::string_view text);
void set_model_version(Model& model, int64_t version);

}  // namespace onnxcut
