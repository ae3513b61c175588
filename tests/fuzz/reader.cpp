// Whatever loads must save, and what is saved must load and save again to the same bytes.
#include "fuzz.h"
#include "onnxcut/io/io.h"

using namespace onnxcut;

void fuzz(std::string_view bytes) {
  const Model model = load_bytes(bytes);
  try {
    const std::string saved = serialize(load_bytes(serialize(model)));
    if (serialize(load_bytes(saved)) != saved) throw std::logic_error("saving again gives other bytes");
  } catch (const Error& error) {
    throw std::logic_error(error.what());
  }
}
