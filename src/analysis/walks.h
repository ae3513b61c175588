#pragma once

#include <map>
#include <unordered_set>

#include "onnxcut/ir/model.h"

/// Questions about what flows where in a model.
namespace onnxcut {

using ValueSet = std::unordered_set<const Value*>;
using NodeTest = std::function<bool(const Node&)>;

/// What a node reads: its inputs and its subgraphs' captures, without the omitted ones.
Values operands_of(const Node& node);
/// Its outputs, without the omitted ones.
Values results_of(const Node& node);
std::vector<std::string> names_of(const Values& values);
std::vector<std::string> output_names(const Graph& graph);
/// Its inputs, its other initializers and its nodes' results, in that order, without those of subgraphs.
Values defined_values(const Graph& graph);
/// The inputs and computed values of the main graph, by name. An output also goes by its port's name.
std::map<std::string, Value*> named_values(const Model& model);
/// Whether one of its sizes depends on a symbol of this origin.
bool has_size_from(const Value* value, Origin origin);
/// Whether the inputs' sizes alone decide its shape. Null passes.
bool has_shape_from_inputs(const Value* value);
/// Whether the caller must give this value on every run.
inline bool is_fed(const Value* value) { return value->is_input() && !value->initializer() && value->sparse.empty(); }
/// The main graph's inputs that are fed.
Values required_inputs(const Model& model);

/// `sources` and every value of the graph that is computed from them, but not through a node that `stops`.
ValueSet downstream_of(const Graph& graph, const Values& sources, const NodeTest& stops = {});
/// The values of the main graph that are computed from the elements of its fed inputs, and not just from their shapes.
ValueSet data_values(const Model& model);
/// `sinks` and every value that they are computed from, but not through a node that `stops`.
ValueSet upstream_of(const Values& sinks, const NodeTest& stops = {});
/// `sinks` and all that is reached by asking each value's producer which values to `follow`, in order of discovery.
Values upstream(const Values& sinks, const std::function<Values(const Node&)>& follow = operands_of);

/// The outputs of the main graph's nodes that pass the test, or have one that does in a subgraph or function.
Values results_where(const Model& model, const NodeTest& test);

/// How many nodes of each type the saved model has: without Constants, with subgraphs.
std::map<std::string, size_t> count_operators(const Model& model);

/// Shape or Size: it never looks at its input's elements.
bool reads_only_shape(const Node& node);
/// A convolution, a matrix product or a recurrent layer.
bool is_layer(const Node& node);
/// The size of its output depends on the values of its input.
bool filters(const Node& node);
/// It picks some elements over others: it filters, or it is a TopK.
bool selects(const Node& node);
/// It moves, drops or converts the elements of its first input, and computes nothing.
bool moves_data(const Node& node);

}  // namespace onnxcut
