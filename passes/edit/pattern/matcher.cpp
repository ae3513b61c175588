// Laying a pattern over a graph, from its root backwards.
#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/messages.h"
#include "infer/signature.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/passes/pattern.h"
#include "ops/traits.h"

namespace onnxcut {
namespace {

std::string tensor_text(const Tensor& tensor) {
  constexpr int64_t most = 8;
  if (!is_plain(tensor.dtype()) || tensor.size() > most) return to_string(Type::of(tensor));
  std::vector<std::string> numbers;
  for (const double number : tensor.doubles())
    numbers.push_back(is_float(tensor.dtype()) ? cat(static_cast<float>(number)) : cat(number));
  return cat(Type::of(tensor), " {", join(numbers), '}');
}

Values without_omitted_end(Values inputs) {
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  return inputs;
}

std::string spell(const Value& value) { return value.name.empty() ? "an unnamed tensor" : quote(value.name); }

}  // namespace

std::optional<Tensor> constant_of(const Value& value) {
  if (value.constant()) return *value.constant();
  if (const Node* node = value.producer_if(Op::Constant)) return tensor_of(*node);
  const auto numbers = value.facts.elements && value.sizes() ? known_ints(&value) : std::nullopt;
  return numbers ? std::optional(Tensor::from_ints(value.dtype(), *value.sizes(), *numbers)) : std::nullopt;
}

class Matcher {
 public:
  Matcher(const Pattern& pattern, const Model& model, Miss* nearest)
      : pattern_(pattern), model_(model), nearest_(nearest) {}

  std::optional<Match> run(Node& candidate) {
    root_ = &candidate;
    State start;
    if (const std::string reason = enter(start, pattern_.root(), candidate); !reason.empty()) {
      report(start, reason);
    } else {
      open_.push_back(std::move(start));
    }
    // Each commutative operator doubles the ways to try.
    constexpr size_t most_tries = 100'000;
    for (size_t tries = 0; !open_.empty(); ++tries) {
      if (tries == most_tries)
        throw RequestError("the pattern fits ", describe(candidate), " in too many partial ways to try");
      State state = std::move(open_.back());
      open_.pop_back();
      const std::string reason = complete(state);
      if (reason.empty()) return std::move(state.match);
      report(state, reason);
    }
    return std::nullopt;
  }

 private:
  struct State {
    Match match;
    std::map<uint32_t, const Node*> nodes;  // by the id of the pattern's node
    std::set<std::string> absent_attributes;
    std::map<std::string, Dim> sizes;
    std::vector<std::pair<const Value*, Value*>> pending;  // of the pattern, and of the graph
    std::optional<size_t> swappable;                       // where two pending operands may change places
    size_t progress = 0;
  };

  void report(const State& state, const std::string& reason) const {
    if (nearest_ && state.progress > nearest_->progress)
      *nearest_ = {state.progress, cat("at ", describe(*root_), ", ", reason)};
  }

  std::string complete(State& state) {
    while (!state.pending.empty()) {
      if (const auto place = std::exchange(state.swappable, std::nullopt)) {
        State& other = open_.emplace_back(state);
        std::swap(other.pending[*place].second, other.pending[*place + 1].second);
      }
      const auto [wanted, value] = state.pending.back();
      state.pending.pop_back();
      if (std::string reason = follow(state, *wanted, value); !reason.empty()) return reason;
    }
    return {};
  }

  std::string follow(State& state, const Value& wanted, Value* value) const {
    const Node* producer = wanted.producer();
    if (!producer || producer->op() == Op::Constant || state.nodes.contains(producer->id()))
      return bind(state, wanted, value);
    if (!value->producer() || value->index() != wanted.index()) {
      return cat(quote(wanted.name), " would be ", spell(*value), ", which is not output ", wanted.index(), " of a ",
                 producer->op_type());
    }
    return enter(state, *producer, *value->producer());
  }

  std::string enter(State& state, const Node& wanted, Node& node) const {
    if (node.operator_id() != wanted.operator_id())
      return cat(describe(node), " stands where the pattern has ", printable(wanted.op_type()));
    // A node that fits counts for more than all the tensors that do.
    state.progress += Pattern::max_nodes;
    state.nodes[wanted.id()] = &node;
    state.match.nodes.push_back(&node);
    if (!node.subgraphs().empty()) return cat(describe(node), " has subgraphs");
    const Values operands = without_omitted_end(node.inputs());
    const Values wanted_operands = without_omitted_end(wanted.inputs());
    if (!std::ranges::equal(operands, wanted_operands, [](Value* a, Value* b) { return !a == !b; })) {
      return cat(describe(node), " has ", count_of(operands.size() - std::ranges::count(operands, nullptr), "input"),
                 ", which are not those of the pattern's");
    }
    if (std::string reason = compare_attributes(state, wanted, node); !reason.empty()) return reason;
    for (const Value* output : wanted.outputs()) {
      if (!output) continue;
      if (!node.output(output->index())) return cat(describe(node), " has no output ", output->index());
      if (std::string reason = bind(state, *output, node.output(output->index())); !reason.empty()) return reason;
    }
    const bool commutes = is_commutative(node.op()) || node.is({Op::Min, Op::Max, Op::Sum, Op::Mean});
    if (commutes && operands.size() == 2 && operands[0] != operands[1]) state.swappable = state.pending.size();
    for (size_t i = operands.size(); i-- > 0;) {
      if (operands[i]) state.pending.emplace_back(wanted_operands[i], operands[i]);
    }
    return {};
  }

  std::string bind(State& state, const Value& wanted, Value* value) const {
    const auto [bound, is_new] = state.match.tensors.emplace(wanted.name, value);
    const auto would_be = [&](std::string_view reason) {
      return reason.empty() ? std::string() : cat(quote(wanted.name), " would be ", spell(*value), ", which ", reason);
    };
    const std::optional<Tensor> literal = constant_of(wanted);
    // A constant of the wrong value is nearer than no constant at all.
    if (value->constant() && (literal || pattern_.tensor_conditions_.contains(wanted.name))) state.progress += 2;
    if (literal) {
      if (const std::string reason = compare_constant(*literal, *value); !reason.empty()) return would_be(reason);
    } else if (bound->second != value && !are_equal_constants(*bound->second, *value)) {
      return cat(quote(wanted.name), " would be both ", spell(*bound->second), " and ", spell(*value));
    }
    ++state.progress;
    if (!is_new) return {};
    if (!has_type(state, wanted.declared, value->facts.type)) {
      return would_be(printable(cat("is ", value->facts.type, ", not ", wanted.declared)));
    }
    const auto [first, last] = pattern_.tensor_conditions_.equal_range(wanted.name);
    for (auto condition = first; condition != last; ++condition) {
      if (const std::string reason = condition->second(*value); !reason.empty()) return would_be(reason);
    }
    return {};
  }

  /// Exporters write a constant anew for each consumer.
  static bool are_equal_constants(const Value& a, const Value& b) {
    return a.constant() && b.constant() && *a.constant() == *b.constant();
  }

  static bool has_type(State& state, const Type& wanted, const Type& type) {
    if (!wanted.is_known()) return true;
    if (wanted.dtype != type.dtype) return false;
    if (!wanted.shape) return true;
    return type.shape && std::ranges::equal(*wanted.shape, *type.shape, [&state](const Dim& asked, const Dim& size) {
             if (!asked.symbol()) return asked == size;
             return asked.symbol()->name.empty() ||
                    state.sizes.emplace(asked.symbol()->name, size).first->second == size;
           });
  }

  bool is_near(double wanted, double number) const {
    return wanted == number ||
           (std::isfinite(wanted) && std::abs(wanted - number) <= pattern_.tolerance_ * std::abs(wanted));
  }

  bool is_same_tensor(const Tensor& wanted, const Tensor& tensor) const {
    if (wanted.shape() != tensor.shape() && !(wanted.rank() == 0 && tensor.size() == 1)) return false;
    if (!is_plain(wanted.dtype()) || !is_plain(tensor.dtype())) return wanted == tensor;
    if (!is_float(tensor.dtype())) return !is_float(wanted.dtype()) && wanted.ints() == tensor.ints();
    const Tensor rounded = Tensor::from_doubles(tensor.dtype(), wanted.shape(), wanted.doubles());
    return std::ranges::equal(rounded.doubles(), tensor.doubles(),
                              [this](double a, double b) { return is_near(a, b); });
  }

  std::string compare_constant(const Tensor& wanted, const Value& value) const {
    const std::optional<Tensor> tensor = constant_of(value);
    if (!tensor) return "is not constant";
    return is_same_tensor(wanted, *tensor) ? "" : cat("is ", tensor_text(*tensor), ", not ", tensor_text(wanted));
  }

  bool is_same_attribute(const AttributeValue& wanted, const AttributeValue& value) const {
    const auto* real = std::get_if<float>(&value);
    if (real && std::holds_alternative<float>(wanted)) return is_near(std::get<float>(wanted), *real);
    if (real && std::holds_alternative<int64_t>(wanted)) return static_cast<float>(std::get<int64_t>(wanted)) == *real;
    return wanted == value;
  }

  static std::string has(const Node& node, const std::string& name, const AttributeValue* value) {
    return cat(describe(node), " has ",
               value ? cat(printable(name), " = ", attribute_text(*value)) : "no " + printable(name));
  }

  std::string capture(State& state, const std::string& name, const AttributeValue* value) const {
    Attributes& captured = state.match.attributes;
    const auto earlier = std::ranges::find(captured, name, &Attribute::name);
    if (earlier != captured.end() || state.absent_attributes.contains(name)) {
      const bool agrees = earlier == captured.end() ? !value : value && earlier->value == *value;
      return agrees ? "" : cat("is not what @", printable(name), " is elsewhere");
    }
    if (value) captured.push_back({name, *value});
    if (!value) state.absent_attributes.insert(name);
    const auto [first, last] = pattern_.attribute_conditions_.equal_range(name);
    for (auto condition = first; condition != last; ++condition) {
      if (std::string reason = condition->second(value); !reason.empty()) return reason;
    }
    return {};
  }

  std::string compare_attributes(State& state, const Node& wanted, const Node& node) const {
    for (const Attribute& asked : wanted.attributes()) {
      const AttributeValue* value = attribute_or_default(model_, node, asked.name);
      if (const auto* reference = std::get_if<AttributeReference>(&asked.value)) {
        const std::string reason = capture(state, reference->name, value);
        if (!reason.empty()) return cat(has(node, asked.name, value), ", which ", reason);
      } else if (!value || !is_same_attribute(asked.value, *value)) {
        return cat(has(node, asked.name, value), ", where the pattern has ", attribute_text(asked.value));
      }
      ++state.progress;
    }
    if (pattern_.ignores_other_attributes_) return {};
    const Signature* signature = signature_of(model_, node);
    for (const Attribute& attribute : node.attributes()) {
      const Signature::Setting* setting = signature ? signature->attribute(attribute.name) : nullptr;
      if (wanted.attribute(attribute.name) || (setting && setting->fallback == attribute.value)) continue;
      const std::string name = printable(attribute.name);
      return cat(has(node, name, &attribute.value), ", which the pattern does not mention; <", name, " = @", name,
                 "> takes any");
    }
    return {};
  }

  const Pattern& pattern_;
  const Model& model_;
  Miss* nearest_;
  const Node* root_ = nullptr;
  std::vector<State> open_;  // the ways still to try
};

std::optional<Match> Pattern::match(const Model& model, Node& candidate, Miss* nearest) const {
  if (candidate.op() != root().op()) return std::nullopt;
  return Matcher(*this, model, nearest).run(candidate);
}

}  // namespace onnxcut
