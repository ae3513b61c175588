#pragma once

#include "onnxcut/rewrite/rewriter.h"

/// Lowerings: named rewrites of one operator into others. They know nothing of targets; passes/legalize picks among
/// them.
namespace onnxcut::lowering {

/// A way in which a node may be illegal for a target.
enum class Constraint : uint8_t {
  StaticShape,
  SingleClass,
  MaxBoxes,
  MaxK,
  StableTopK,
  Operator,
  Form,  ///< A case of `Operator`: the target has it, but with other attributes, types or ranks.
  Rank,
  Type,
  TailOperator,  ///< The node is legal but for being one of our internal operators.
};

enum class Accuracy : uint8_t {
  Exact,
  ChangesRounding,
  WithinCapacity,  ///< Exact while the output `overflow`, which the lowering may add, is false.
};

/// The target's limits, and the user's settings.
struct LoweringOptions {
  int64_t max_rank = unbounded;
  int64_t max_k = unbounded;
  int64_t max_boxes = unbounded;  ///< Into NonMaxSuppression.
  /// For NMS without the operator: how many of the best boxes take part, and how long a chain of boxes that suppress
  /// each other may be.
  int64_t max_candidates = 4096;
  int64_t rounds = 32;
  /// Whether to expand a function on dynamic shapes too, where its body may need a Loop.
  bool allows_loops = false;
};

struct Lowering {
  std::string name;
  std::string description;
  std::vector<Op> from;  ///< None means every operator.
  /// The violations that it removes. None means that only a workaround asks for it.
  std::vector<Constraint> removes;
  /// The operators that it emits, the main one first. Any lowering may also emit the operator that it starts from, and
  /// Add, Sub, Mul, Div, Min, Max, Relu, Greater, Equal, Cast, Reshape, Slice, Concat and Gather.
  std::vector<Op> emits;
  Accuracy accuracy = Accuracy::Exact;
  /// Called for nodes whose inputs have static shapes, unless `from` is empty. It may decline.
  std::function<Replacement(Node& node, Rewriter& build, const LoweringOptions& options)> apply;
  bool takes_symbolic_sizes = false;  ///< `apply` is called whatever the inputs' shapes.
};

/// In order of preference.
const std::vector<Lowering>& lowerings();

}  // namespace onnxcut::lowering
