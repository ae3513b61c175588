#pragma once

#include "emit_c/code/index.h"
#include "onnxcut/ir/graph.h"

/// How each operator is written in C.
namespace onnxcut::emit {

class PartWriter;

/// How much of its result an operator computes at a time.
enum class Form : uint8_t {
  View,       ///< Nothing: it only says where an element comes from.
  Element,    ///< One element, in a few instructions.
  Reduction,  ///< One element, in a loop.
  Row,        ///< All elements along one axis, like Softmax.
  Whole,      ///< All of its results, like NMS.
};

/// An estimate of how an operator that computes all of its result reads one operand.
struct Reads {
  double elements = 1;  ///< As a multiple of the operand's size.
  double places = 1;    ///< In how many places of the code.
};

/// The estimated share of rows that pass a condition or a threshold.
inline constexpr double selected_share = 0.125;

struct OperatorGenerator {
  std::vector<Op> ops;
  Form form = Form::Element;
  /// The expression for one element of `result`. Not for `Form::Whole`.
  std::string (*element)(PartWriter& writer, const Value& result, const Position& at) = nullptr;
  /// Statements that store all results; where it is null, a loop over `element`.
  void (*store)(PartWriter& writer, const Node& node) = nullptr;
  Reads (*reads)(const Node& node, size_t operand) = [](const Node& /*node*/, size_t /*operand*/) { return Reads{}; };
  /// What keeps this node from being generated; empty where nothing does.
  std::string (*obstacle)(const Node& node) = [](const Node& /*node*/) { return std::string(); };
};
using OperatorGenerators = std::vector<OperatorGenerator>;

OperatorGenerators elementwise_generators();
OperatorGenerators movement_generators();
OperatorGenerators reduction_generators();
OperatorGenerators row_generators();
OperatorGenerators sampling_generators();
OperatorGenerators selection_generators();

/// Null for an operator that has none.
const OperatorGenerator* generator_of(const Node& node);
/// Why the node cannot be written in C; empty where it can.
std::string obstacle_in(const Node& node);
/// The axis of the result along which an operator of `Form::Row` computes.
int64_t row_axis(const Node& node);
/// The operand of Where, And or Or that decides which of the others are evaluated.
std::optional<size_t> condition_of(const Node& node);

/// (x - zero point) * scale, for an integer x and two scalars, of which the scale is positive.
Op dequantize_chip_output();
/// The attribute that marks an ArgMax which reads x, and computes ArgMax(Sigmoid(x)).
inline constexpr std::string_view of_sigmoid = "of_sigmoid";

inline Ints sizes_of(const Value* value) { return value->sizes().value(); }
inline int64_t count_of(const Value* value) { return element_count(sizes_of(value)); }
/// How often each element of the operand is read where it is spread evenly over the result.
Reads spread_over_result(const Node& node, size_t operand);

}  // namespace onnxcut::emit
