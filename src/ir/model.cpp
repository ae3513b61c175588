#include "onnxcut/ir/model.h"

#include <algorithm>

#include "ir/arena.h"
#include "onnxcut/ir/clone.h"

namespace onnxcut {

Model::Model() : arena_(std::make_unique<Arena>()), graph_(&arena_->new_graph()) {}
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

Model Model::clone() const {
  Model copy;
  copy.ir_version = ir_version;
  copy.opsets = opsets;
  copy.metadata = metadata;
  copy.functions = functions;
  copy.external_data = external_data;
  copy.source_files = source_files;
  copy.extra = extra;
  Cloner().clone_graph(graph(), copy.graph());
  for (Function& function : copy.functions) {
    Graph& body = copy.new_graph();
    Cloner().clone_graph(*function.body, body);
    function.body = &body;
  }
  return copy;
}

Graph& Model::new_graph() { return arena_->new_graph(); }

int64_t Model::opset(std::string_view domain) const {
  const auto found = std::ranges::find_if(opsets, [domain](const auto& entry) { return entry.first == domain; });
  return found == opsets.end() ? 0 : found->second;
}

void Model::set_opset(std::string_view domain, int64_t version) {
  if (opset(domain) == 0) opsets.emplace_back(domain, version);
  for (auto& [name, imported] : opsets) {
    if (name == domain) imported = version;
  }
}

const Function* Model::function_of(const Node& node) const {
  if (node.op() != Op::Other) return nullptr;
  const auto found = std::ranges::find(functions, node.operator_id(), &Function::id);
  return found == functions.end() ? nullptr : &*found;
}

Value* Model::value(uint32_t id) const { return id < arena_->values.size() ? &arena_->values[id] : nullptr; }

}  // namespace onnxcut
