// Decides which int64 tensors can be int32.
#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>
#include <utility>

#include "analysis/walks.h"
#include "edit/retype/retype.h"
#include "infer/signature.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"

namespace onnxcut {
namespace {

using Trust = Int32Options::Trust;

/// In rising order of doubt.
enum class Fit : uint8_t { Proven, Trusted, TooLarge };

bool is_int64(const Value* value) { return value && value->dtype() == DType::Int64; }

bool fits(const Ints& numbers) {
  return std::ranges::all_of(numbers, [](int64_t number) { return std::in_range<int32_t>(number); });
}

/// Bounds that lie beyond every size or value mean the same when they are clamped.
bool may_clamp(const Node& node, size_t index) {
  if (node.op() == Op::Slice) return index == 1 || index == 2;
  const std::optional<double> bound =
      node.op() == Op::Clip && index > 0 ? scalar_value(node.input(index)) : std::nullopt;
  return bound && (index == 1 ? *bound < 0 : *bound > 0);
}

/// Its result may be far larger than any operand.
bool multiplies(const Node& node) {
  return node.is({Op::CumProd, Op::Einsum, Op::Gemm, Op::MatMul, Op::Mul, Op::Pow, Op::ReduceL2, Op::ReduceProd,
                  Op::ReduceSumSquare, Op::BitShift}) ||
         (node.is({Op::ScatterElements, Op::ScatterND}) && node.get_string("reduction") == "mul");
}

/// The standard allows int32 for these, but ONNX Runtime cannot run them on it.
bool fails_on_int32(const Node& node) { return node.is({Op::CenterCropPad, Op::OneHot, Op::Trilu, Op::Unique}); }

bool converts(const Node& node) { return node.is({Op::Cast, Op::CastLike}); }

class Narrowing {
 public:
  Narrowing(Model& model, const Int32Options& options) : model_(model), options_(options) {}

  Int32Report run() {
    for (const Value* input : model_.graph().inputs()) {
      if (is_int64(input) && options_.interface && fit_of(input) != Fit::TooLarge) changed_.insert(input);
    }
    decide(model_.graph());
    for (const Value* value : changed_) report_.unproven += fit_of(value) == Fit::Trusted ? 1 : 0;
    report_.narrowed =
        retype(model_, {DType::Int64, DType::Int32, [this](const Value& value) { return changed_.contains(&value); },
                        [this](const Use& use) { return takes_int32(use); }});
    return report_;
  }

 private:
  Fit trusted_from(Trust least) const { return options_.trust >= least ? Fit::Trusted : Fit::TooLarge; }

  Fit fit_of(const Value* value) {
    const auto known = fits_.find(value);
    if (known != fits_.end()) return known->second;
    const Fit fit = derive_fit(*value);
    return fits_[value] = fit;
  }

  Fit derive_fit(const Value& value) {
    if (value.constant()) return fits(value.constant()->ints()) ? Fit::Proven : Fit::TooLarge;
    if (const std::optional<Ints> numbers = known_ints(&value)) return fits(*numbers) ? Fit::Proven : Fit::TooLarge;
    if (value.initializer() && !fits(value.initializer()->ints())) return Fit::TooLarge;
    const Node* node = value.producer();
    if (!node) {
      const Node* owner = value.graph().owner();
      const bool counts_iterations = owner && owner->op() == Op::Loop && value.graph().inputs().front() == &value;
      return trusted_from(!owner || counts_iterations ? Trust::Inputs : Trust::Everything);
    }
    const ValueRange range = range_of(converts(*node) && is_float(node->input(0)->dtype()) ? node->input(0) : &value);
    if (range.low >= INT32_MIN && range.high <= INT32_MAX) return Fit::Proven;
    if (!can_change_types(*node) || !node->subgraphs().empty()) return trusted_from(Trust::Everything);

    const Signature* signature = signature_of(model_, *node);
    for (size_t i = 0; signature && i < node->inputs().size(); ++i) {
      const bool flows = converts(*node)
                             ? i == 0
                             : signature->input(i).type_variable == signature->output(value.index()).type_variable;
      if (flows && is_int64(node->input(i)) && !may_clamp(*node, i) && fit_of(node->input(i)) == Fit::TooLarge)
        return Fit::TooLarge;
    }
    // `range_of` bounds a size by 10^15. A tighter bound comes from the model's own types and numbers.
    const auto may_be_reached = [](double bound) {
      return std::abs(bound) > -double{INT32_MIN} && std::abs(bound) < 1e14;
    };
    const bool is_doubtful = multiplies(*node) || may_be_reached(range.low) || may_be_reached(range.high);
    return trusted_from(is_doubtful && !value.facts.elements ? Trust::Everything : Trust::Inputs);
  }

  /// In order of execution, so that `fit_of` finds each operand's answer ready.
  void decide(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      for (const Graph* subgraph : node->subgraphs()) decide(*subgraph);
      for (const Value* output : node->outputs()) {
        if (is_int64(output)) fit_of(output);
      }
      const bool may_change = can_change_types(*node) && node->subgraphs().empty() && !fails_on_int32(*node);
      if (const Signature* signature = may_change ? signature_of(model_, *node) : nullptr) decide(*node, *signature);
    }
  }

  /// The operands and results that share a type variable change together.
  void decide(const Node& node, const Signature& signature) {
    struct Group {
      std::vector<size_t> inputs;
      Values outputs;
      bool is_allowed = true, fits = true;
    };
    std::map<std::string, Group> groups;
    const auto group_of = [&](const Signature::Operand& operand) -> Group& {
      Group& group = groups[operand.type_variable.empty() ? operand.name : operand.type_variable];
      group.is_allowed &= std::ranges::count(operand.dtypes, DType::Int32) > 0;
      return group;
    };
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value* input = node.input(i);
      if (!is_int64(input)) continue;
      Group& group = group_of(signature.input(i));
      group.inputs.push_back(i);
      // ONNX's inference reads a Pad's axes as int64, whatever their type.
      group.is_allowed &= node.op() != Op::Pad || i != 3;
      group.fits &= fit_of(input) != Fit::TooLarge || (input->constant() && may_clamp(node, i));
    }
    for (Value* output : node.outputs()) {
      if (!is_int64(output)) continue;
      Group& group = group_of(signature.output(output->index()));
      group.outputs.push_back(output);
      group.fits &= fit_of(output) != Fit::TooLarge;
      group.is_allowed &= !group.inputs.empty() || node.is({Op::Cast, Op::ConstantOfShape});
    }
    for (const auto& [variable, group] : groups) {
      if (group.is_allowed && !group.fits && !group.outputs.empty()) report_.large.push_back(&node);
      if (!group.is_allowed || !group.fits) continue;
      for (const size_t index : group.inputs) narrow_uses_.emplace(&node, index);
      changed_.insert(group.outputs.begin(), group.outputs.end());
    }
  }

  bool takes_int32(const Use& use) {
    const Value* value = use.node->input(use.index);
    if (use.node->op() == Op::Return)
      return !use.node->graph().owner() && options_.interface && fit_of(value) != Fit::TooLarge;
    // These take either type, so no Cast is added for them.
    if (use.index == 0 && !value->constant() && (converts(*use.node) || reads_only_shape(*use.node)))
      return changed_.contains(value);
    return narrow_uses_.contains({use.node, use.index});
  }

  Model& model_;
  Int32Options options_;
  Int32Report report_;
  std::unordered_map<const Value*, Fit> fits_;
  ValueSet changed_;
  std::set<std::pair<const Node*, size_t>> narrow_uses_;
};

}  // namespace

Int32Report convert_to_int32(Model& model, const Int32Options& options) { return Narrowing(model, options).run(); }

}  // namespace onnxcut
