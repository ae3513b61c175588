#include "edit/float16/convert.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "analysis/walks.h"
#include "edit/float16/branches.h"
#include "edit/float16/fused.h"
#include "edit/float16/keep_float32.h"
#include "edit/float16/measure.h"
#include "edit/float16/types.h"
#include "infer/signature.h"
#include "onnxcut/base/progress.h"
#include "onnxcut/base/remedy.h"
#include "verify/run/runner.h"
#include "verify/run/semantics.h"

namespace onnxcut {
namespace {

Tensor to_float16(const Tensor& tensor) {
  return Tensor::deferred(DType::Float16, tensor.shape(), [tensor](std::span<char> bytes) {
    char* next = bytes.data();
    for (const float number : tensor.values<float>()) {
      const auto half = static_cast<_Float16>(number);
      std::memcpy(next, &half, sizeof half);
      next += sizeof half;
    }
  });
}

/// Forms that ONNX allows in float16, but that ONNX Runtime refuses to load or run, or gets wrong.
bool fails_in_runtime(const Node& node) {
  switch (node.op()) {
    case Op::ScatterElements:
    case Op::ScatterND: return node.get_string("reduction") != "none";
    case Op::Attention:
      return node.output(3) || node.get_float("softcap") != 0 ||
             node.get_int("q_num_heads") != node.get_int("kv_num_heads");
    case Op::BatchNormalization: return node.get_int("training_mode") != 0 || results_of(node).size() > 1;
    case Op::MeanVarianceNormalization: return true;  // its definition adds a float32 epsilon
    default: return false;
  }
}

/// Catches the forms that `fails_in_runtime` does not know of yet.
void require_runnable(const Model& model, const Feeds& feeds) try {
  Model trial = verify::inferred(model);
  verify::cast_around_repeated_float16_nodes(trial);
  verify::Runner(trial, verify::Shapes::AsSaved).run(feeds);
} catch (const RequestError& error) {
  throw Remediable<RequestError>(cat("the model does not run in float16: ", error.what()), "Leave that node in float32",
                                 remedy::SetParameter{"keep", "NAME"});
}

/// Empty where the operator has no such form, or its result would not follow its inputs.
Float16Form float16_form(const Model& model, const Node& node) {
  const auto is_unknown = [](const Value* value) { return value && value->dtype() == DType::Undefined; };
  if (std::ranges::any_of(node.inputs(), is_unknown) || std::ranges::any_of(node.outputs(), is_unknown)) return {};
  if (!is_standard(node.op())) return fused_float16_form(node);
  const Signature* signature = signature_of(model, node);
  if (!signature || node.is({Op::CastLike, Op::BitCast}) || fails_in_runtime(node) || signature->attribute("dtype"))
    return {};
  Float16Form form;
  std::set<std::string_view> variables;
  for (size_t i = 0; i < node.inputs().size() && !(i > 0 && node.op() == Op::Resize); ++i) {
    if (!is_float32(node.input(i)) || std::ranges::count(signature->input(i).dtypes, DType::Float16) == 0) continue;
    form.inputs.push_back(i);
    variables.insert(signature->input(i).type_variable);
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (is_float32(node.output(i)) && variables.contains(signature->output(i).type_variable)) form.outputs.push_back(i);
  }
  return form;
}

/// Facts are left as they were, so that they tell which values were float32.
class Converter {
 public:
  void convert(Node& node, const Float16Form& form) {
    for (const size_t place : form.inputs) node.set_input(place, half_of(node.input(place), node.graph()));
    for (const size_t place : form.outputs) make_half(node.output(place));
  }

 private:
  static Value* cast(Value* value, DType dtype, Graph& graph) {
    Value* result = graph.add_node(Op::Cast, {value}, {{"to", static_cast<int64_t>(dtype)}}).output();
    result->facts.type = {dtype, value->facts.type.shape};
    return result;
  }

  /// Branches share a weight, but each has its own Casts, which then run only with it.
  Value* half_of(Value* single, Graph& consumer) {
    for (const Graph* graph = &consumer; graph; graph = graph->parent()) {
      if (const auto known = halves_.find({single, graph}); known != halves_.end()) return known->second;
    }
    Graph& graph = single->constant() ? single->graph() : consumer;
    Value* half = single->constant() ? graph.add_initializer(to_float16(*single->constant()))
                                     : cast(single, DType::Float16, graph);
    if (!single->name.empty()) half->name = single->name + "_float16";
    return halves_[{single, &graph}] = half;
  }

  /// Every consumer gets a float32 copy for now. Those that are converted later read the source again, and
  /// copies that nothing reads in the end are dead code.
  void make_half(Value* output) {
    const std::vector<Use> consumers = output->uses();
    Value* single = cast(output, DType::Float32, output->graph());
    for (const Use& use : consumers) {
      if (!reads_only_shape(*use.node)) use.node->set_input(use.index, single);
    }
    if (single->is_output()) single->name = std::exchange(output->name, output->name + "_float16");
    output->declared = {};
    halves_[{single, &output->graph()}] = output;
  }

  std::map<std::pair<const Value*, const Graph*>, Value*> halves_;
};

/// Refuses where nothing was converted because the layers are inside a Loop or a Scan.
void require_progress(const Model& model, const Float16Report& report) {
  if (report.converted > 0) return;
  for (const Node* node : model.graph().all_nodes()) {
    if (!is_layer(*node) || !is_float32(node->input(0))) continue;
    for (const Graph* graph = &node->graph(); graph->owner(); graph = graph->parent()) {
      if (graph->owner()->op() == Op::If) continue;
      throw RequestError("no node can be converted to float16: the layers are inside ", describe(*graph->owner()),
                         ", and the bodies of operators other than If are not converted");
    }
  }
}

}  // namespace

Float16Report convert_to_float16(Model& model, const Float16Options& options) {
  const Measurement measured = options.measure ? measure_ranges(model, options) : Measurement();
  Float16Report report{.measured_on = measured.description};
  const auto reasons = nodes_needing_float32(model, options, measured.wide);
  std::map<std::string, size_t> kept;
  Converter converter;
  const std::vector<Node*> nodes = nodes_with_branches(model.graph());
  for (size_t i = 0; i < nodes.size(); ++i) {
    report_progress("converting to float16", i, nodes.size());
    Node& node = *nodes[i];
    if (reads_only_shape(node) || node.op() == Op::If || std::ranges::none_of(operands_of(node), is_float32)) continue;
    const auto reason = reasons.find(&node);
    const Float16Form form = float16_form(model, node);
    if (reason != reasons.end() || form.inputs.empty()) {
      ++kept[std::string(reason == reasons.end() ? "with no float16 form" : reason->second)];
      continue;
    }
    converter.convert(node, form);
    ++report.converted;
  }
  model.graph().remove_dead_code();
  require_progress(model, report);
  if (measured.feeds && report.converted > 0) require_runnable(model, *measured.feeds);
  report.kept.assign(kept.begin(), kept.end());
  return report;
}

}  // namespace onnxcut
