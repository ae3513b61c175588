#include "verify/run/runner.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/walks.h"
#include "base/messages.h"
#include "eval/limits.h"
#include "eval/side_by_side.h"
#include "onnxcut/infer/infer.h"
#include "opset/opset.h"
#include "verify/run/semantics.h"

namespace onnxcut::verify {
namespace {

double elements_of(const Value* value) {
  constexpr int64_t usual_rows = 1000, usual_size = 64;
  if (!value || !value->shape()) return 0;
  double count = 1;
  for (const Dim& dim : *value->shape()) {
    const int64_t guess = dim.bounds().high == unbounded ? usual_size : usual_rows;
    count *= static_cast<double>(dim.constant().value_or(std::min(dim.bounds().high, guess)));
  }
  return count;
}

/// In multiply-adds of a matrix product, which are the cheapest operations by far.
double node_cost(const Node& node) {
  constexpr double for_each_node = 5e4, for_each_element = 20, for_each_sample = 400;
  const double results = elements_of(node.output());
  if (node.op() == Op::Constant) return 0;
  if (node.op() == Op::RoiAlign) return results * for_each_sample;
  double terms = 0;
  if (is_layer(node) && results > 0 && node.output()->rank() > 1) {
    const Shape& shape = *node.output()->shape();
    const bool convolves = node.is({Op::Conv, Op::ConvTranspose});
    const auto width = static_cast<double>((convolves ? shape[1] : shape.back()).constant().value_or(1));
    terms = convolves ? elements_of(node.input(1)) / width : elements_of(node.input(0)) * width / results;
  }
  return for_each_node + results * (for_each_element + terms);
}

/// A pool of threads costs more than it saves on a small model.
bool takes_all_cores(const Model& model) { return cost_of(model) > 1e10; }

Session open_at_own_opset(Model bare, Shapes shapes, Alterations& alterations) {
  infer_shapes(bare);
  if (multiply_in_floats(bare)) alterations.insert(Alteration::FloatMatMulNBits);
  const int threads = takes_all_cores(bare) ? 0 : 1;
  if (shapes == Shapes::AsSaved) return Session(bare, threads);
  for (const Node* node : bare.graph().all_nodes()) {
    for (Value* value : results_of(*node)) value->facts.type.shape = value->declared.shape = std::nullopt;
  }
  for (size_t i = 0; i < bare.graph().ports().size(); ++i) bare.graph().port(i).declared.shape.reset();
  return Session(bare, threads);
}

Session open_at(int64_t opset, const Model& model, Shapes shapes, Alterations& alterations) {
  Model older = model.clone();
  convert_opset(older, opset);
  alterations.insert(Alteration::OlderOpset);
  return open_at_own_opset(std::move(older), shapes, alterations);
}

/// A model that is too new for ONNX Runtime is converted.
Session open(Model model, Shapes shapes, Alterations& alterations) {
  if (model.opset() <= eval::newest_runtime_opset) return open_at_own_opset(std::move(model), shapes, alterations);
  // The runtime has no kernels for the later versions of RoiAlign and a few others.
  constexpr int64_t opset_with_all_kernels = 21;
  return in_place(cat("ONNX Runtime runs opsets up to ", eval::newest_runtime_opset), [&] {
    try {
      return open_at(eval::newest_runtime_opset, model, shapes, alterations);
    } catch (const RequestError&) {
      return open_at(opset_with_all_kernels, model, shapes, alterations);
    }
  });
}

}  // namespace

Model inferred(const Model& model) {
  Model clone = model.clone();
  infer_shapes(clone);
  return clone;
}

double cost_of(const Model& model) {
  double cost = 0;
  for (const Node* node : model.graph().all_nodes()) cost += node_cost(*node);
  return cost;
}

void run_both(const Model& model, const std::function<void()>& first, const std::function<void()>& second) {
  if (!takes_all_cores(model)) return eval::run_side_by_side(first, second);
  first();
  second();
}

std::pair<Model, Values> clone_with(const Model& model, const Values& values) {
  Model clone = model.clone();
  if (values.empty()) return {std::move(clone), Values{}};
  const Values originals = defined_values(model.graph()), copies = defined_values(clone.graph());
  std::unordered_map<const Value*, Value*> clone_of;
  for (size_t i = 0; i < originals.size(); ++i) clone_of[originals[i]] = copies.at(i);
  Values clones;
  for (const Value* value : values) clones.push_back(clone_of.at(value));
  return {std::move(clone), clones};
}

Runner::Runner(Model&& model, Shapes shapes)
    : inputs_(names_of(model.graph().inputs())),
      outputs_(output_names(model.graph())),
      session_(open(std::move(model), shapes, alterations_)) {}

NamedTensors Runner::run(const Feeds& feeds) const {
  Feeds wanted;
  for (const std::string& name : inputs_) {
    if (const auto fed = feeds.find(name); fed != feeds.end()) wanted.insert(*fed);
  }
  NamedTensors outputs;
  for (Tensor& tensor : session_.run(wanted)) outputs.push_back({outputs_[outputs.size()], std::move(tensor)});
  return outputs;
}

void add_recorded_outputs(const Values& values) {
  for (Value* value : values) {
    Graph& graph = value->graph();
    graph.add_output(value, {cat("onnxcut::recorded::", graph.outputs().size()), Type{value->dtype()}, {}});
  }
}

std::vector<Tensor> record(const Model& model, const Values& values, const Feeds& feeds) {
  if (values.empty()) return {};
  auto [clone, clones] = clone_with(model, values);
  Graph& graph = clone.graph();
  graph.clear_outputs();
  add_recorded_outputs(clones);
  graph.remove_dead_code();
  std::vector<Tensor> tensors;
  for (NamedTensor& output : Runner(std::move(clone), Shapes::Withheld).run(feeds))
    tensors.push_back(std::move(output.tensor));
  return tensors;
}

}  // namespace onnxcut::verify
