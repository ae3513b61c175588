#include "io/header_fields.h"

#include "io/encoder.h"

namespace onnxcut {
namespace {

using namespace io;

enum : uint8_t { ProducerName = 2, ModelVersion = 5, DocString = 6 };

void set_text(Model& model, uint32_t field, std::string_view text) {
  model.extra = without_field(model.extra, field) + encode([&](Encoder& out) { out.bytes_if_any(field, text); });
}

}  // namespace

void set_producer_name(Model& model, std::string_view name) { set_text(model, ProducerName, name); }
void set_doc_string(Model& model, std::string_view text) { set_text(model, DocString, text); }

void set_model_version(Model& model, int64_t version) {
  model.extra =
      without_field(model.extra, ModelVersion) + encode([&](Encoder& out) { out.integer(ModelVersion, version); });
}

}  // namespace onnxcut
