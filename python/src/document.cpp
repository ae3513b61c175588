#include "document.h"

#include "edit/signature.h"
#include "io/validate.h"
#include "onnxcut/base/error.h"
#include "onnxcut/base/progress.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut::python {
namespace {

/// Not a std::exception, so that no pass takes it for a failure that it can work around.
struct Interrupted {};

}  // namespace

void Document::edited(Node* node) {
  is_inferred_ = false;
  if (node && node->op() != Op::Return) edited_nodes_.push_back(node);
}

void Document::infer() {
  if (!is_inferred_) infer_shapes(model_);
  is_inferred_ = true;
}

Model Document::snapshot() {
  if (!edited_nodes_.empty()) {
    io::validate(model_);
    infer();
  }
  for (const Node* node : edited_nodes_) {
    const std::string fault = node->is_removed() ? "" : signature_fault(model_, *node);
    if (!fault.empty()) throw InputError(describe(*node), " is not valid: ", fault);
  }
  edited_nodes_.clear();
  return model_.clone();
}

void without_gil(const std::function<void()>& work) {
  try {
    const nb::gil_scoped_release release;
    const ProgressScope listener([](std::string_view, size_t, size_t) {
      const nb::gil_scoped_acquire acquire;
      if (PyErr_CheckSignals() != 0) throw Interrupted();  // NOLINT(hicpp-exception-baseclass)
    });
    work();
  } catch (const Interrupted&) {
    throw nb::python_error();
  }
}

}  // namespace onnxcut::python
