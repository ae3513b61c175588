// Decides which int64 tensors can be int32.
#include <algorithm>
#include <set>
#include <utility>

#include "analysis/walks.h"
#include "edit/retype/retype.h"
#include "infer/int32_fit.h"
#include "infer/signature.h"

namespace onnxcut {
namespace {

using Trust = Int32Options::Trust;

bool is_int64(const Value* value) { return value && value->dtype() == DType::Int64; }

/// The standard allows int32 for these, but ONNX Runtime cannot run them on it.
bool fails_on_int32(const Node& node) { return node.is({Op::CenterCropPad, Op::OneHot, Op::Trilu, Op::Unique}); }

bool converts(const Node& node) { return node.is({Op::Cast, Op::CastLike}); }

class Narrowing {
 public:
  Narrowing(Model& model, const Int32Options& options) : model_(model), options_(options), fits_(model) {}

  Int32Report run() {
    for (const Value* input : model_.graph().inputs()) {
      if (is_int64(input) && options_.interface && is_trusted(input)) changed_.insert(input);
    }
    decide(model_.graph());
    for (const Value* value : changed_) report_.unproven += fits_.of(*value) != Int32Fit::Proven ? 1 : 0;
    report_.narrowed =
        retype(model_, {DType::Int64, DType::Int32, [this](const Value& value) { return changed_.contains(&value); },
                        [this](const Use& use) { return takes_int32(use); }});
    return report_;
  }

 private:
  bool is_trusted(const Value* value) const {
    if (options_.trust == Trust::Nothing) return fits_.of(*value) == Int32Fit::Proven;
    return fits_.of(*value) <= (options_.trust == Trust::Inputs ? Int32Fit::Assumed : Int32Fit::Unknown);
  }

  void decide(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      for (const Graph* subgraph : node->subgraphs()) decide(*subgraph);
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
      group.fits &= is_trusted(input) || (input->constant() && may_clamp_to_int32(node, i));
    }
    for (Value* output : node.outputs()) {
      if (!is_int64(output)) continue;
      Group& group = group_of(signature.output(output->index()));
      group.outputs.push_back(output);
      group.fits &= is_trusted(output);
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
    if (use.node->op() == Op::Return) return !use.node->graph().owner() && options_.interface && is_trusted(value);
    // These take either type, so no Cast is added for them.
    if (use.index == 0 && !value->constant() && (converts(*use.node) || reads_only_shape(*use.node)))
      return changed_.contains(value);
    return narrow_uses_.contains({use.node, use.index});
  }

  Model& model_;
  Int32Options options_;
  Int32Fits fits_;
  Int32Report report_;
  ValueSet changed_;
  std::set<std::pair<const Node*, size_t>> narrow_uses_;
};

}  // namespace

Int32Report convert_to_int32(Model& model, const Int32Options& options) { return Narrowing(model, options).run(); }

}  // namespace onnxcut
