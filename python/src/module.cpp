#include "bindings.h"
#include "job/version.h"
#include "keywords.h"

NB_MODULE(_core, module) {  // NOLINT
  using namespace onnxcut;
  using namespace onnxcut::python;

  nb::set_leak_warnings(false);  // a model that lives until the interpreter exits is no fault

  nb::module_::import_("atexit").attr("register")(nb::cpp_function(ExitGuard::stop_other_threads));

  const nb::exception<Error> error(module, "Error");
  error.doc() = "The base of onnxcut's errors.";
  nb::exception<InputError>(module, "InputError", error).doc() = "Bad arguments, or a bad file.";
  nb::exception<RequestError>(module, "RequestError", error).doc() = "A request that this model does not allow.";
  nb::exception<RemovedError>(module, "RemovedError", error).doc() = "A node or tensor is used after its removal.";
  set_syntax(keyword_syntax());
  module.def("version", onnxcut_version);

  bind_graph(module);
  bind_model(module);
  bind_proto(module);
  bind_jobs(module);
}
