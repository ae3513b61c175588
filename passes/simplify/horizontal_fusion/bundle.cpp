#include "simplify/horizontal_fusion/bundle.h"

#include <algorithm>

#include "simplify/kernels.h"
#include "simplify/movement/cost.h"
#include "simplify/movement/reshaping.h"
#include "sym/sum.h"
#include "tensor/movement.h"

namespace onnxcut::horizontal {
namespace {

bool is_movable_constant(const Value* value) { return value->constant() && is_movable(value->dtype()); }

Plan joined_plan(const Values& lanes, Layout layout, const Shape& shape) {
  if (std::ranges::all_of(lanes, is_movable_constant)) {
    std::vector<Tensor> parts;
    for (const Value* lane : lanes) {
      Ints sizes = lane->constant()->shape();
      if (layout.stacked) sizes.insert(sizes.begin() + layout.axis, 1);
      parts.push_back(lane->constant()->reshaped(sizes));
    }
    return constant_plan(concatenated(parts, layout.axis));
  }

  Plan plan{.kept = lanes, .nodes = 1};
  for (Shape part : shapes_of(lanes)) {
    if (layout.stacked) part.insert(part.begin() + layout.axis, 1);
    plan.work += movement::work_of_copying(part, layout.axis, part[layout.axis]);
  }
  const auto flat = joined_shape(shapes_of(lanes), {layout.axis, false});
  if (const auto way = flat ? movement::reshaping(*flat, shape) : std::nullopt) {
    plan.nodes += way->nodes();
    plan.make = [=](Builder& build, const Values&) { return way->apply(build, build.concat(lanes, layout.axis)); };
    return plan;
  }
  plan.nodes += static_cast<int>(lanes.size());
  plan.make = [=](Builder& build, const Values&) {
    Values parts;
    for (Value* lane : lanes) parts.push_back(build.unsqueeze(lane, {layout.axis}));
    return build.concat(parts, layout.axis);
  };
  return plan;
}

}  // namespace

std::optional<Shape> joined_shape(const std::vector<Shape>& lanes, Layout layout) {
  Shape result = lanes[0];
  if (layout.axis < 0 || layout.axis >= std::ssize(result) + (layout.stacked ? 1 : 0)) return std::nullopt;
  if (layout.stacked) {
    if (std::ranges::count(lanes, result) != std::ssize(lanes)) return std::nullopt;
    result.insert(result.begin() + layout.axis, std::ssize(lanes));
    return result;
  }
  std::vector<Dim> lengths;
  for (const Shape& lane : lanes) {
    if (lane.size() != result.size()) return std::nullopt;
    result[layout.axis] = lane[layout.axis];
    if (lane != result) return std::nullopt;
    lengths.push_back(lane[layout.axis]);
  }
  result[layout.axis] = sum_of(lengths);
  return result;
}

Bundles::Key Bundles::key_of(const Values& lanes, Layout layout) {
  Key key{{}, layout};
  for (const Value* lane : lanes) key.first.push_back(lane->id());
  return key;
}

Bundle* Bundles::of(const Values& lanes, Layout layout) {
  const auto fits = [&](const Value* lane) { return lane && lane->shape() && lane->dtype() == lanes[0]->dtype(); };
  if (!std::ranges::all_of(lanes, fits) || !supports_all_data_movement(lanes[0]->dtype(), opset_)) return nullptr;
  const auto shape = joined_shape(shapes_of(lanes), layout);
  if (!shape) return nullptr;
  const Key key = key_of(lanes, layout);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;

  // Layouts with only axes of size 1 between them have the elements in the same order.
  for (auto other = known_.lower_bound({key.first, {}}); other != known_.end() && other->first.first == key.first;
       ++other) {
    const auto [low, high] = std::minmax(layout.axis, other->first.second.axis);
    const auto is_flat = [&, low = low, high = high](const Value* lane) {
      return movement::product_of(*lane->shape(), low, high) == 1;
    };
    Bundle* same = std::ranges::all_of(lanes, is_flat) ? reshaped(other->second, *shape) : nullptr;
    if (same) return same;
  }
  return create(lanes, layout, *shape);
}

Bundle* Bundles::create(const Values& lanes, Layout layout, const Shape& shape) {
  std::optional<Plan> fused;
  if (reach_-- > 0) {
    fused = fused_plan(*this, lanes, layout, shape);
    // What cannot be done along an axis of the lanes may be done along a new one.
    const Layout stack{layout.axis, true};
    if (const auto stacked = fused || layout.stacked ? std::nullopt : joined_shape(shapes_of(lanes), stack)) {
      Bundle* other = create(lanes, stack, *stacked);
      if (other->fused) {
        fused = same_as(reshaped(other, shape));
      } else {
        known_.erase(key_of(lanes, stack));
      }
    }
  }
  const bool possible = fused.has_value();
  all_.push_back({lanes, shape, joined_plan(lanes, layout, shape), std::move(fused), possible});
  return known_[key_of(lanes, layout)] = &all_.back();
}

Bundle* Bundles::step(Shape shape, Plan plan) {
  all_.push_back({.shape = std::move(shape), .joined = std::move(plan)});
  return &all_.back();
}

Bundle* Bundles::step_once(StepKey key, Shape shape, Plan plan) {
  const auto known = std::ranges::find(steps_, key, &std::pair<StepKey, Bundle*>::first);
  if (known != steps_.end()) return known->second;
  return steps_.emplace_back(std::move(key), step(std::move(shape), std::move(plan))).second;
}

Bundle* Bundles::reshaped(Bundle* bundle, const Shape& shape) {
  if (!bundle || bundle->shape == shape) return bundle;
  if (!bundle->lanes.empty() && std::ranges::all_of(bundle->lanes, is_movable_constant) && constants(shape)) {
    Plan plan = bundle->joined;
    plan.make = [make = plan.make, shape](Builder& build, const Values& none) {
      return build.constant(make(build, none)->constant()->reshaped(*constants(shape)));
    };
    return step(shape, plan);
  }
  const auto way = movement::reshaping(bundle->shape, shape);
  if (!way) return nullptr;
  const auto make = [way](Builder& build, const Values& operands) { return way->apply(build, operands[0]); };
  return step(shape, {.operands = {bundle}, .nodes = 1, .make = make});
}

std::optional<Plan> same_as(Bundle* bundle) {
  if (!bundle) return std::nullopt;
  return Plan{.operands = {bundle}, .make = [](Builder&, const Values& operands) { return operands[0]; }};
}

Plan constant_plan(const Tensor& tensor) {
  return {.constant_bytes = static_cast<int64_t>(tensor.byte_size()),
          .make = [tensor](Builder& build, const Values&) { return build.constant(tensor); }};
}

std::vector<Shape> shapes_of(const Values& lanes) {
  std::vector<Shape> shapes;
  for (const Value* lane : lanes) shapes.push_back(*lane->shape());
  return shapes;
}

bool made_alike(const Values& lanes) {
  const Node* first = lanes[0]->producer();
  return first && std::ranges::all_of(lanes, [&](const Value* lane) {
           const Node* node = lane->producer();
           const auto shared = [&](const Attribute& attribute) {
             const Attribute* other = first->attribute(attribute.name);
             return other && other->value == attribute.value;
           };
           return node && node->op() == first->op() && lane->index() == lanes[0]->index() &&
                  node->inputs().size() == first->inputs().size() &&
                  node->attributes().size() == first->attributes().size() &&
                  std::ranges::all_of(node->attributes(), shared);
         });
}

Values operands_of(const Values& lanes, size_t index) {
  Values operands;
  for (const Value* lane : lanes) operands.push_back(lane->producer()->input(index));
  return operands;
}

bool all_same(const Values& values) { return std::ranges::count(values, values[0]) == std::ssize(values); }

}  // namespace onnxcut::horizontal
