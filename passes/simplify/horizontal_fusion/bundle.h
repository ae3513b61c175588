#pragma once

#include <deque>
#include <map>

#include "onnxcut/rewrite/builder.h"

/// As in an SLP vectorizer, a bundle is the corresponding values of several identical chains, and each of those values
/// is a lane. A plan is a way to compute a bundle as one tensor, with its lanes side by side.
namespace onnxcut::horizontal {

/// The lanes lie one after the other along an axis that they have, or along a new one if they are stacked.
struct Layout {
  int64_t axis = 0;
  bool stacked = false;
  auto operator<=>(const Layout&) const = default;
};

std::optional<Shape> joined_shape(const std::vector<Shape>& lanes, Layout layout);

struct Bundle;

/// A way to make a tensor. No rule needs to run afterwards for its cost to be true.
struct Plan {
  std::vector<Bundle*> operands;
  Values kept;  ///< The old values that it reads.
  int nodes = 0;
  double work = 0;  ///< See `movement::likely_work`.
  int64_t constant_bytes = 0;
  /// Takes the tensors of `operands`.
  std::function<Value*(Builder&, const Values&)> make;
};

struct Bundle {
  Values lanes;  ///< None for a step on the way to another bundle.
  Shape shape;
  Plan joined;                ///< From the lanes as they are.
  std::optional<Plan> fused;  ///< By doing once what made each lane.
  bool is_fused = false;      ///< Which of the two is chosen.

  const Plan& plan() const { return is_fused ? *fused : joined; }
};

/// Finds the bundles upstream of some lanes, each once. It changes nothing in the graph.
class Bundles {
 public:
  /// `functions` lets in the operators whose rounding may depend on an element's place.
  /// It looks behind `reach` bundles at most, which also bounds the depth of the recursion.
  Bundles(const Graph& graph, int64_t opset, bool functions, int reach)
      : graph_(&graph), opset_(opset), functions_(functions), reach_(reach) {}

  /// Null where the shapes do not provably fit together.
  Bundle* of(const Values& lanes, Layout layout);
  /// A tensor that is no bundle of lanes.
  Bundle* step(Shape shape, Plan plan);
  /// What tells a step from others.
  struct StepKey {
    Values values;
    Ints numbers, sizes;
    bool operator==(const StepKey&) const = default;
  };
  /// A step that several bundles share, as the two outputs of a TopK do.
  Bundle* step_once(StepKey key, Shape shape, Plan plan);
  /// Null where `bundle` is, or where that needs a computed shape.
  Bundle* reshaped(Bundle* bundle, const Shape& shape);

  /// Operands come before the bundles that read them.
  std::deque<Bundle>& all() { return all_; }
  const Graph& graph() const { return *graph_; }
  int64_t opset() const { return opset_; }
  bool allows_functions() const { return functions_; }

 private:
  using Key = std::pair<std::vector<uint32_t>, Layout>;
  static Key key_of(const Values& lanes, Layout layout);
  Bundle* create(const Values& lanes, Layout layout, const Shape& shape);

  const Graph* graph_;
  int64_t opset_;
  bool functions_;
  int reach_;
  std::deque<Bundle> all_;
  std::map<Key, Bundle*> known_;
  std::vector<std::pair<StepKey, Bundle*>> steps_;
};

/// A plan that hands on another tensor as it is.
std::optional<Plan> same_as(Bundle* bundle);
/// A plan for a new constant.
Plan constant_plan(const Tensor& tensor);
std::vector<Shape> shapes_of(const Values& lanes);

/// The plan that does once what made each lane, and gives a tensor of `shape`.
std::optional<Plan> fused_plan(Bundles& bundles, const Values& lanes, Layout layout, const Shape& shape);
/// The part of `fused_plan` for element-wise operators.
std::optional<Plan> fused_arithmetic(Bundles& bundles, const Values& lanes, Layout layout, const Shape& shape);

/// Whether the same operator with the same attributes made each lane, as the same output.
bool made_alike(const Values& lanes);
/// Input `index` of each lane's producer.
Values operands_of(const Values& lanes, size_t index);
bool all_same(const Values& values);

}  // namespace onnxcut::horizontal
