#include "onnxcut/ir/model.h"

#include <algorithm>

#include "ir/arena.h"
#include "ir/clone.h"

namespace onnxcut {

Model::Model() : arena_(std::make_unique<Arena>()), graph_(&arena_->new_graph()) { arena_->model = this; }

Model::Model(Model&& other) noexcept : graph_(nullptr) { *this = std::move(other); }

Model& Model::operator=(Model&& other) noexcept {
  arena_ = std::move(other.arena_);
  graph_ = other.graph_;
  if (arena_) arena_->model = this;
  ModelProperties::operator=(std::move(other));
  return *this;
}

Model::~Model() = default;

Model Model::clone() const {
  Model copy;
  static_cast<ModelProperties&>(copy) = *this;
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
