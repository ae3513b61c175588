#include "verify/outputs/output_traits.h"

#include <algorithm>

#include "analysis/walks.h"
#include "ir/roles.h"
#include "onnxcut/ir/registry.h"
#include "ops/traits.h"
#include "verify/outputs/tensor_comparator.h"

namespace onnxcut::verify {
namespace {

using Rows = OutputTraits::Rows;

bool is_random(const Node& node) {
  return has_trait(node.op(), Trait::Random) || (node.op() == Op::Dropout && !is_deterministic(node));
}

/// The axis whose size the data decides. Where inference has lost track, the first that is not known.
std::optional<size_t> counted_axis(const Value& output, bool is_filtered) {
  if (!output.shape()) return is_filtered ? std::optional<size_t>(0) : std::nullopt;
  const Shape& shape = *output.shape();
  for (const Origin origin : {Origin::Data, Origin::Unknown}) {
    const auto axis = std::ranges::find_if(shape, [origin](const Dim& dim) { return dim.depends_on(origin); });
    if (axis != shape.end() && is_filtered) return axis - shape.begin();
  }
  return std::nullopt;
}

/// The first axis that is padded in one model, and of no fixed size in the other's `counterpart`.
std::optional<size_t> padded_axis(const Port& port, const Value& counterpart) {
  for (const OutputRole::Padding& padding : port.role.padding) {
    const Shape* shape = counterpart.shape();
    if (!shape || (padding.axis < std::ssize(*shape) && !(*shape)[padding.axis].is_constant())) return padding.axis;
  }
  return std::nullopt;
}

}  // namespace

bool decides(const Node& node) {
  if (node.op() == Op::Cast) {
    return is_float(node.input(0)->dtype()) && node.output() && !is_float(node.output()->dtype());
  }
  const bool on_numbers = node.input(0) && !is_integer(node.input(0)->dtype());
  return selects(node) || (on_numbers && node.is({Op::ArgMax, Op::ArgMin, Op::Hardmax, Op::Greater, Op::GreaterOrEqual,
                                                  Op::Less, Op::LessOrEqual, Op::Equal, Op::Floor, Op::Ceil, Op::Round,
                                                  Op::Sign, Op::QuantizeLinear, Op::DynamicQuantizeLinear}));
}

ValueSet after_decisions(const Model& model, const Values& sources) {
  const ValueSet data = downstream_of(model.graph(), sources, reads_only_shape);
  Values decisions = results_where(model, decides);
  std::erase_if(decisions, [&data](const Value* value) { return !data.contains(value); });
  return downstream_of(model.graph(), decisions);
}

DeclaredRoles roles_of(const Model& model, const std::map<std::string, std::string>& renamed) {
  const auto name_of = [&renamed](const Port& port) {
    return renamed.contains(port.name) ? renamed.at(port.name) : port.name;
  };
  DeclaredRoles roles;
  for (const Port& port : model.graph().ports()) {
    if (port.role.kind == RoleKind::Count) roles.counts.insert(name_of(port));
    if (port.role.kind == RoleKind::Overflow) roles.overflows.insert(name_of(port));
    for (const OutputRole::Padding& padding : port.role.padding) {
      if (const Port* count = count_port(model.graph().ports(), padding))
        roles.count_of_axis[{name_of(port), padding.axis}] = name_of(*count);
    }
  }
  return roles;
}

TraitsByOutput traits_of(const Model& model) {
  const Graph& graph = model.graph();
  const auto after = [&](const NodeTest& test, const NodeTest& stops = {}) {
    return downstream_of(graph, results_where(model, test), stops);
  };
  const ValueSet random = after(is_random), decided = after_decisions(model, graph.inputs()), filtered = after(filters);
  const ValueSet suppressed = after([](const Node& node) { return node.op() == Op::NonMaxSuppression; });
  const ValueSet ranked = after([](const Node& node) { return node.op() == Op::TopK; }, is_layer);

  double rounding = rounding_of(DType::Float32);
  for (const Value* result : results_where(model, is_layer))
    rounding = std::max(rounding, rounding_of(result->dtype()));

  TraitsByOutput all;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value* output = graph.outputs()[i];
    const std::string& name = graph.ports()[i].name;
    const OutputRole& role = graph.ports()[i].role;
    const bool is_summary = role.kind == RoleKind::Count || role.kind == RoleKind::Overflow;
    const bool holds_rows = !is_summary && (role.kind != RoleKind::None || !role.padding.empty());
    OutputTraits traits{.may_be_empty = !role.padding.empty(),
                        .is_set = suppressed.contains(output) || (holds_rows && decided.contains(output)),
                        .is_random = random.contains(output),
                        .follows_decision = decided.contains(output),
                        .rounding = std::max(rounding, rounding_of(output->dtype()))};
    if (const auto axis = counted_axis(*output, filtered.contains(output))) {
      traits.rows = Rows::Counted;
      traits.axis = *axis;
      traits.may_be_empty = !output->shape() || (*output->shape())[*axis].bounds().low == 0;
      const int64_t most = output->shape() ? (*output->shape())[*axis].bounds().high : unbounded;
      if (most != unbounded) traits.limit = most;
    } else if ((traits.is_set || ranked.contains(output)) && output->rank() > 0 && !is_summary) {
      traits.rows = Rows::Fixed;
    }
    all[name] = traits;
  }
  // If some output has a data-dependent row count, a fixed-size output summarizes those rows and has none itself.
  if (std::ranges::any_of(all, [](const auto& entry) { return entry.second.rows == Rows::Counted; })) {
    for (auto& [name, traits] : all) {
      if (traits.rows == Rows::Fixed) traits.rows = Rows::None;
    }
  }
  return all;
}

TraitsByOutput joint_traits(const Model& reference, const Model& other,
                            const std::map<std::string, std::string>& renamed) {
  TraitsByOutput traits = traits_of(reference);
  const TraitsByOutput other_traits = traits_of(other);
  std::map<std::string, std::pair<const Port*, const Value*>> own_outputs;
  for (size_t i = 0; i < reference.graph().ports().size(); ++i)
    own_outputs[reference.graph().ports()[i].name] = {&reference.graph().ports()[i], reference.graph().outputs()[i]};
  for (size_t i = 0; i < other.graph().ports().size(); ++i) {
    const Port& port = other.graph().ports()[i];
    const auto own = own_outputs.find(renamed.contains(port.name) ? renamed.at(port.name) : port.name);
    if (own == own_outputs.end()) continue;
    const auto [own_port, own_value] = own->second;
    OutputTraits& joint = traits.at(own->first);
    const OutputTraits& theirs = other_traits.at(port.name);
    // An If or a Loop may make a size vary where nothing is filtered. The static form then shows which axis that is.
    const auto axis = padded_axis(port, *own_value), reverse_axis = padded_axis(*own_port, *other.graph().outputs()[i]);
    if (joint.rows == Rows::Fixed && theirs.rows == Rows::Counted) {
      joint.rows = Rows::Counted;
      joint.axis = theirs.axis;
    } else if (joint.rows != Rows::Counted && (axis || reverse_axis)) {
      joint.rows = Rows::Counted;
      joint.axis = axis ? *axis : *reverse_axis;
    }
  }
  return traits;
}

}  // namespace onnxcut::verify
