#include "static/pyramid.h"

#include <algorithm>

#include "static/lower/lower.h"

namespace onnxcut {
namespace {

// A box at this coordinate lies so far outside the feature map that RoiAlign gives zeros.
constexpr double outside = -16;

struct Level {
  Value* chosen;  // bool [boxes, 1, 1, 1]
  const Node* sampler;
  Value* boxes;
  Ints image;  // its shape

  float scale() const { return sampler->get_float("spatial_scale"); }
};

Attributes sampling_of(const Node& sampler) {
  Attributes attributes = sampler.attributes();
  std::erase_if(attributes, [](const Attribute& attribute) { return attribute.name == "spatial_scale"; });
  std::ranges::sort(attributes, {}, &Attribute::name);
  return attributes;
}

std::optional<Level> level_of(const Node& select) {
  const Node* sampler = select.input(1)->producer_if(Op::RoiAlign);
  if (!sampler || !sampler->output()->has_one_consumer() || sampler->get_string("mode") != "avg") return std::nullopt;
  const auto image = sampler->input(0)->sizes();
  const auto result = sampler->output()->sizes();
  if (!image || !result || select.input(0)->sizes() != Ints{result->front(), 1, 1, 1}) return std::nullopt;
  Level level{select.input(0), sampler, sampler->input(1), *image};
  const Node* guard = level.boxes->producer_if(Op::Where);
  const bool guards_the_others = guard && unreshaped(guard->input(0)) == unreshaped(level.chosen) &&
                                 guard->input(0)->sizes() == Ints{result->front(), 1};
  if (guards_the_others && guard->input(1)->sizes() == level.boxes->sizes()) level.boxes = guard->input(1);
  // RoiAlign gives 0 for a sample more than one pixel before the map. In the stack, it would read the level's padding.
  const double first_sample = range_of(level.boxes).low * level.scale() - (is_half_pixel(*sampler) ? 0.5 : 0);
  // Stacking shifts the boxes, which in float16 would round away fractions of a pixel.
  const bool can_move = level.scale() > 0 && first_sample >= -1 && level.boxes->dtype() != DType::Float16;
  return can_move ? std::optional(level) : std::nullopt;
}

bool are_alike(const Level& a, const Level& b) {
  const auto same = [](const Attribute& x, const Attribute& y) { return x.name == y.name && x.value == y.value; };
  return a.image[0] == b.image[0] && a.image[1] == b.image[1] && a.chosen->sizes() == b.chosen->sizes() &&
         std::ranges::equal(sampling_of(*a.sampler), sampling_of(*b.sampler), same);
}

// Stacks the levels on the batch axis, aligned at the bottom right, so that RoiAlign's border rules still hold there.
// The top and left are padded with the edge, which is what RoiAlign reads just outside a map.
Value* sample_stack(Builder& build, const std::vector<Level>& levels) {
  const int64_t height = std::ranges::max(levels, {}, [](const Level& level) { return level.image[2]; }).image[2];
  const int64_t width = std::ranges::max(levels, {}, [](const Level& level) { return level.image[3]; }).image[3];
  const int64_t count = levels[0].chosen->sizes().value()[0];
  const DType dtype = levels[0].boxes->dtype();
  std::vector<tail::PyramidRoiAlign::Level> stack;
  Value* boxes = build.scalar(dtype, outside);
  Value* batch = build.scalar_int(0);
  for (const Level& level : levels) {
    const int64_t top = height - level.image[2];
    const int64_t left = width - level.image[3];
    Value* moved = build.with(Op::Mul, level.boxes, level.scale());
    if (top + left > 0)
      moved = build.op(Op::Add, {moved, build.constant(Tensor::from_ints(dtype, {4}, {left, top, left, top}))});
    Value* chosen = build.reshape(level.chosen, {count, 1});
    boxes = build.where(chosen, moved, boxes);
    Value* image = build.scalar_int(std::ssize(stack) * level.image[0]);
    if (level.image[0] > 1) image = build.op(Op::Add, {level.sampler->input(2), image});
    if (!stack.empty() || level.image[0] > 1) batch = build.where(build.reshape(level.chosen, {count}), image, batch);
    stack.push_back({level.sampler->input(0), top, left});
  }
  Attributes attributes = sampling_of(*levels[0].sampler);
  attributes.push_back({"spatial_scale", 1.0F});
  return add(build, tail::PyramidRoiAlign{stack, boxes, batch, attributes});
}

Replacement merge(Node& last, Rewriter& build) {
  const auto goes_on = [](const Use& use) {
    return use.node->op() == Op::Where && use.index == 2 && level_of(*use.node);
  };
  if (std::ranges::any_of(last.output()->uses(), goes_on)) return no_match;
  std::vector<Level> levels;
  const Value* rest = last.output();
  while (const Node* select = rest->producer_if(Op::Where)) {
    const auto level = level_of(*select);
    if (!level || (!levels.empty() && (!are_alike(*level, levels[0]) || !rest->has_one_consumer()))) return no_match;
    levels.insert(levels.begin(), *level);
    rest = select->input(2);
  }
  const ValueRange others = range_of(rest);
  const bool is_zero =
      uniform_value(rest) == 0 || (rest->producer_if(Op::ConstantOfShape) && others.low == 0 && others.high == 0);
  const bool fits = levels.size() > 1 && last.output()->sizes() == levels[0].sampler->output()->sizes();
  return is_zero && fits ? sample_stack(build, levels) : nullptr;
}

}  // namespace

Rule merge_pyramid_levels() {
  return {"merge_pyramid_levels",
          "Where(a, RoiAlign(p), Where(b, RoiAlign(q), 0)) = RoiAlign(p and q stacked)",
          {Op::Where},
          merge,
          Exactness::ChangesRounding};
}

}  // namespace onnxcut
