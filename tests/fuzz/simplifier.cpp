// A model that loads may still make no sense, and the passes must bear that.
#include "fuzz.h"
#include "onnxcut/catalog.h"
#include "onnxcut/io/io.h"
#include "onnxcut/job/job.h"

using namespace onnxcut;

void fuzz(std::string_view bytes) {
  Model model = load_bytes(bytes);
  to_text(run_job(model, {}, builtin_catalog()));
  serialize(model);
}
