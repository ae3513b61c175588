#include "onnxcut/inspect/inspect.h"

#include <algorithm>

#include "analysis/operators.h"
#include "inspect/analysis.h"
#include "io/limits.h"
#include "ir/print.h"
#include "job/command_line.h"
#include "job/summary.h"
#include "legalize/legalize.h"

namespace onnxcut {
namespace {

using inspection::Analysis;

void count_contents(const Model& model, Inspection& result) {
  const auto count_weight = [&result](const Tensor* tensor) {
    result.weight_tensors += tensor ? 1 : 0;
    result.weight_bytes += tensor ? tensor->byte_size() : 0;
  };
  for (const Graph* graph : model.graph().all_graphs()) {
    for (const Value* value : graph->initializers()) {
      count_weight(value->initializer());
      result.weight_bytes += value->sparse.size();
    }
    for (const Node* node : graph->nodes()) {
      if (node->op() == Op::Constant && node->output()) count_weight(node->output()->constant());
      if (is_standard(node->op()) || model.function_of(*node)) continue;
      const OperatorId id = node->operator_id();
      if (id.domain.empty() && !io::limits::knows_opset(model.opset()) && parse_op(id.type) != Op::Other) continue;
      ++result.custom_operators[to_string(id)];
    }
  }
}

/// The value itself, or for a value in a subgraph the first result of the main graph's node around it.
const Value* outermost(const Value* value) {
  while (value->graph().owner() && !results_of(*value->graph().owner()).empty())
    value = results_of(*value->graph().owner())[0];
  return value;
}

std::vector<DynamicDimension> dimensions_of(const Analysis& analysis) {
  const Graph& graph = analysis.model.graph();
  std::vector<DynamicDimension> dimensions;
  std::vector<const Value*> sources;
  std::map<Dim, size_t, Dim::Less> places;
  const ValueSet after_custom = downstream_of(graph, results_where(analysis.model, [&analysis](const Node& node) {
                                                return is_opaque(node) && !analysis.model.function_of(node);
                                              }));
  Values free_inputs = analysis.inputs;
  std::erase_if(free_inputs, [](const Value* input) { return input->sizes().has_value(); });
  const ValueSet after_free_sizes = downstream_of(graph, free_inputs);
  // Inference loses track where branches meet and in arithmetic on floats, but the graph still tells the cause.
  const auto cause_of = [&](const Symbol& symbol, const Value* source) {
    if (symbol.origin == Origin::Data && !analysis.has_sizes_from_data) return Origin::Input;
    if (symbol.origin != Origin::Unknown || after_custom.contains(source)) return symbol.origin;
    return analysis.region.contains(source)    ? Origin::Data
           : after_free_sizes.contains(source) ? Origin::Input
                                               : Origin::Unknown;
  };
  for (const auto& [dim, source] : analysis.symbols) {
    const Symbol& symbol = *dim.symbol();

    places[dim] = dimensions.size();
    sources.push_back(outermost(source));
    DynamicDimension& dimension =
        dimensions.emplace_back(DynamicDimension{analysis.label(dim), cause_of(symbol, sources.back()), source->name});
    if (source->producer()) dimension.node = inspection::label_of(*source->producer());
    if (symbol.bounds.high != unbounded) dimension.bound = symbol.bounds.high;
  }
  for (size_t i = 0; i < graph.outputs().size() && !dimensions.empty(); ++i) {
    const std::string& name = graph.ports()[i].name;
    const ValueSet reached = upstream_of({graph.outputs()[i]});
    for (size_t d = 0; d < dimensions.size(); ++d) {
      if (reached.contains(sources[d])) dimensions[d].reaches.push_back(name);
    }
    for (const Dim& dim : graph.outputs()[i]->facts.type.shape.value_or(Shape{})) {
      for (const Dim& symbol : dim.symbols()) {
        std::vector<std::string>& sizes = dimensions[places.at(symbol)].sizes;
        if (sizes.empty() || sizes.back() != name) sizes.push_back(name);
      }
    }
  }
  return dimensions;
}

std::vector<Setting> settings_of(const Analysis& analysis) {
  std::vector<Setting> all;
  const std::vector<const Node*> nodes = analysis.model.graph().all_nodes();
  if (std::ranges::none_of(nodes, [](const Node* node) { return selects(*node); })) return all;
  const bool has_boxes = inspection::is_detector(analysis.model);
  size_t stage = 0;  // The index at which the settings since the last NMS begin.
  for (const Node* node : nodes) {
    for (const Setting& setting : inspection::settings_of(*node, has_boxes)) {
      const auto same =
          std::ranges::find(all.begin() + static_cast<ptrdiff_t>(stage), all.end(), setting.meaning, &Setting::meaning);
      if (same == all.end()) {
        all.push_back(setting);
      } else {
        ++same->count;
      }
    }
    const bool repeats_previous = !all.empty() && all.back().count > 1 && all.back().node.op_type == node->op_type();
    if (node->op() == Op::NonMaxSuppression && !all.empty() && !repeats_previous) stage = all.size() - 1;
  }
  return all;
}

std::string path_of(const Inspection& result) {
  return result.summary.path.empty() ? "model.onnx" : result.summary.path;
}

void propose_cut(const Model& original, const Analysis& analysis, const Values& frontier, Inspection& result) {
  const Graph& graph = analysis.model.graph();
  const auto named = named_values(original);
  // Folding may have lifted a tensor out of a branch, where no flag can name it.
  if (frontier.empty() ||
      !std::ranges::all_of(frontier, [&named](const Value* value) { return named.contains(value->name); }))
    return;
  for (const Value* value : frontier) result.cut.push_back({value->name, analysis.labelled(value->facts.type)});
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value* output = graph.outputs()[i];
    if (analysis.data.contains(output) && !analysis.region.contains(output) &&
        std::ranges::count(frontier, output) == 0) {
      result.cut.push_back({graph.ports()[i].name, analysis.labelled(output->facts.type)});
    }
  }
  Job cut;
  for (const auto& port : result.cut) cut.outputs.push_back(port.name);
  result.cut_command = command_line(path_of(result), cut);
}

Obstacles obstacles_of(const Model& model, const Target& target) {
  Obstacles result{printable(target.name)};
  for (const Obstacle& obstacle : find_obstacles(model, target)) {
    Obstacles::Item& item = result.items.emplace_back(Obstacles::Item{obstacle.reason, {}, obstacle.is_lowered});
    for (const Node* node : obstacle.nodes) item.nodes.push_back(inspection::label_of(*node));
  }
  return result;
}

}  // namespace

Inspection inspect(const Model& model, const InspectOptions& options) {
  const Analysis analysis(model);
  Inspection result{.summary = summarize(model),
                    .ir_version = model.ir_version,
                    .opsets = model.opsets,
                    .functions = model.functions.size(),
                    .conflict = analysis.conflict};
  if (!model.source_files.empty()) {
    result.summary.path = model.source_files[0];
    result.summary.bytes = size_of_files(model.source_files);
  }
  const Graph& graph = analysis.model.graph();
  for (auto& [name, type] : result.summary.inputs) {
    const auto input = std::ranges::find(analysis.inputs, name, &Value::name);
    if (input != analysis.inputs.end()) type = analysis.labelled((*input)->facts.type);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Type& known = graph.outputs()[i]->facts.type;
    result.summary.outputs[i].type = known.shape ? analysis.labelled(known) : graph.ports()[i].declared;
  }
  count_contents(model, result);
  result.stages = analysis.stages;
  if (result.stages.size() > 1) result.split_command = command_line(path_of(result), {}, "split");
  result.dimensions = dimensions_of(analysis);
  result.settings = settings_of(analysis);
  const Values frontier = inspection::static_frontier(analysis);
  propose_cut(model, analysis, frontier, result);
  result.advice = inspection::advice_on(model, result, path_of(result));
  if (options.find) result.matches = inspection::find_matches(model, analysis, *options.find);
  if (options.target) result.obstacles = obstacles_of(analysis.model, Target::find(*options.target));
  if (options.draws) result.drawing = inspection::draw(analysis, frontier);
  return result;
}

}  // namespace onnxcut
