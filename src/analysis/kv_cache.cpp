#include "analysis/kv_cache.h"

#include <algorithm>

#include "onnxcut/base/text.h"

namespace onnxcut {
namespace {

bool mentions(const std::string& name, std::string_view word) {
  return lowercase(name).find(word) != std::string::npos;
}

std::string name_of_axis(const Value& input, size_t axis) {
  const Symbol* symbol = (*input.declared.shape)[axis].symbol();
  return symbol ? symbol->name : "";
}

/// The value's uses, looking through Identity and Cast.
std::vector<Use> direct_uses(const Value& value) {
  std::vector<Use> uses = value.uses(), found;
  while (!uses.empty()) {
    const Use use = uses.back();
    uses.pop_back();
    if (use.node->is({Op::Identity, Op::Cast})) {
      std::ranges::copy(use.node->output()->uses(), std::back_inserter(uses));
    } else {
      found.push_back(use);
    }
  }
  return found;
}

bool is_past_of_attention(const Use& use) {
  const std::string_view type = use.node->op_type();
  if (use.node->op() == Op::Attention) return use.index == 4 || use.index == 5;
  if (type == "GroupQueryAttention") return use.index == 3 || use.index == 4;
  if (type == "MultiHeadAttention") return use.index == 6 || use.index == 7;
  return (type == "Attention" && use.index == 4) || (type == "QAttention" && use.index == 8);
}

/// Concat(past, new), whose result is both an output and read by further nodes.
bool appends(const Use& use) {
  const Node& node = *use.node;
  if (node.op() != Op::Concat || use.index != 0 || node.inputs().size() != 2 || !node.input(1)->producer())
    return false;
  const std::vector<Use> uses = direct_uses(*node.output());
  const auto returns = std::ranges::count_if(uses, [](const Use& each) { return each.node->op() == Op::Return; });
  return returns > 0 && returns < std::ssize(uses);
}

/// The axis along which the model extends the input.
std::optional<size_t> past_axis(const Value& input) {
  const auto rank = std::ssize(*input.declared.shape);
  for (const Use& use : direct_uses(input)) {
    if (is_past_of_attention(use)) return rank - 2;
    if (!appends(use)) continue;
    const int64_t axis = use.node->get_int("axis");
    if (axis >= -rank && axis < rank) return (axis + rank) % rank;
  }
  for (int64_t axis = 1; axis < rank; ++axis) {
    if (mentions(name_of_axis(input, axis), "past")) return axis;
  }
  return std::nullopt;
}

/// The axes that count tokens, of an input that is no part of the cache.
std::map<size_t, Tokens> axes_of(const Value& input, const std::vector<std::string>& names_on_outputs) {
  const size_t rank = input.declared.shape->size();
  const bool is_of_encoder = mentions(input.name, "encoder") || mentions(input.name, "cross");
  if (rank < 2) return {};
  const bool is_total = std::ranges::count(names_on_outputs, name_of_axis(input, rank - 1)) > 0;
  if (mentions(input.name, "mask") || is_total) {
    std::map<size_t, Tokens> axes{{rank - 1, is_of_encoder ? Tokens::Encoder : Tokens::Total}};
    if (rank > 2 && !(*input.declared.shape)[rank - 2].is_constant()) axes[rank - 2] = Tokens::New;
    return axes;
  }
  if (rank > 3) return {};
  return {{1, is_of_encoder ? Tokens::Encoder : Tokens::New}};
}

/// The names that the cache's outputs give to the past and new tokens together, where no other output has them.
std::vector<std::string> names_of_total(const Model& model, size_t cache_rank) {
  std::vector<std::string> names, others;
  for (const Port& port : model.graph().ports()) {
    const Shape shape = port.declared.shape.value_or(Shape{});
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Symbol* symbol = shape[axis].symbol();
      if (symbol && !symbol->name.empty())
        (shape.size() == cache_rank && axis > 0 ? names : others).push_back(symbol->name);
    }
  }
  std::erase_if(names, [&others](const std::string& name) { return std::ranges::count(others, name) > 0; });
  return names;
}

}  // namespace

KvCache find_kv_cache(const Model& model) {
  KvCache cache;
  Values others = required_inputs(model);
  std::erase_if(others, [](const Value* input) { return !input->declared.shape; });
  for (Value* input : others) {
    if (input->declared.shape->size() < 3 || !is_float(input->declared.dtype) || mentions(input->name, "mask"))
      continue;
    if (const std::optional<size_t> axis = past_axis(*input)) {
      cache.tensors.push_back(input);
      cache.axes[input] = {{*axis, Tokens::Past}};
    }
  }
  if (cache.tensors.empty()) return {};
  const size_t rank = cache.tensors.front()->declared.shape->size();
  const std::vector<std::string> totals = rank > 3 ? names_of_total(model, rank) : std::vector<std::string>{};
  for (Value* input : others) {
    if (cache.axes.contains(input)) continue;
    const bool is_cached = mentions(input->name, "past") && input->declared.shape->size() == rank;
    if (is_cached) cache.tensors.push_back(input);
    cache.axes[input] = is_cached ? std::map<size_t, Tokens>{{rank - 2, Tokens::Encoder}} : axes_of(*input, totals);
  }
  return cache;
}

}  // namespace onnxcut
