#include "document.h"

#include <filesystem>

#include "infer/signature.h"
#include "interface.h"
#include "io/validate.h"
#include "onnxcut/base/error.h"
#include "onnxcut/infer/infer.h"

namespace onnxcut::python {

Document::Document(Model model, const std::vector<std::string>& mapped_files) : model_(std::move(model)) {
  for (const std::string& path : mapped_files) {
    auto& [absolute, status] = files_.emplace_back();
    absolute = std::filesystem::absolute(path).string();
    stat(absolute.c_str(), &status);
  }
}

Document::Document(Model model, const Document& original, bool is_inferred)
    : model_(std::move(model)), files_(original.files_), inference_(is_inferred) {}

void Document::check_files() const {
  const auto contents = [](const struct stat& of) {
    return std::tuple(of.st_size, of.st_mtim.tv_sec, of.st_mtim.tv_nsec);
  };
  for (const auto& [path, then] : files_) {
    struct stat now{};
    // A file that was removed or replaced is still there for us.
    if (stat(path.c_str(), &now) != 0 || now.st_dev != then.st_dev || now.st_ino != then.st_ino) continue;
    if (contents(now) != contents(then))
      throw InputError(quote(path), " holds this model's weights, and has been written to");
  }
}

void Document::edited(Node* node) {
  selections_.clear();
  if (!node) return;
  inference_.outdate(*node);
  edited_nodes_.push_back(node);
}

const Type& Document::type_of(const Value& value) {
  if (!inference_.is_current()) check_files();
  inference_.update(model_, value);
  return value.facts.type;
}

const Selection& Document::selection(Graph& graph) { return selections_.try_emplace(&graph, graph).first->second; }

void Document::check_edits() {
  if (edited_nodes_.empty()) return;
  io::validate(model_);
  inference_.update_all(model_);
  for (const Node* node : edited_nodes_) {
    const std::string fault = node->is_removed() || node->op() == Op::Return ? "" : violation(*node, model_);
    if (!fault.empty()) throw InputError(describe(*node), " is not valid: ", fault);
  }
  correct_declared_outputs(model_);
  edited_nodes_.clear();
}

Model Document::snapshot() {
  check_files();
  check_edits();
  return model_.clone();
}

void Document::write(const std::function<void(const Model&)>& writer) {
  Model model = snapshot();
  without_gil([&, is_inferred = inference_.is_current()] {
    if (!is_inferred) infer_shapes(model);
    writer(model);
  });
}

ModelHandle read_model(const std::function<Model()>& load, bool is_copy) {
  Model model;
  without_gil([&] { model = load(); });
  const std::vector<std::string> mapped_files(model.source_files.begin() + (is_copy ? 1 : 0), model.source_files.end());
  return {std::make_shared<Document>(std::move(model), mapped_files)};
}

}  // namespace onnxcut::python
