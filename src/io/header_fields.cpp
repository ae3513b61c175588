#include "io/header_fields.h"

#include "io/encoder.h"
#include "io/schema.h"

namespace onnxcut {
namespace {

using namespace io;

void set_text(Model& model, uint32_t field, std::string_view text) {
  model.extra = without_field(model.extra, field) + encode([&](Encoder& out) { out.bytes_if_any(field, text); });
}

}  // namespace

void set_producer_name(Model& model, std::string_view name) { set_text(model, schema::model::producer_name, name); }
void set_doc_string(Model& model, std::string_view text) { set_text(model, schema::model::doc_string, text); }

void set_model_version(Model& model, int64_t version) {
  model.extra = without_field(model.extra, schema::model::model_version) +
                encode([&](Encoder& out) { out.integer(schema::model::model_version, version); });
}

}  // namespace onnxcut
