#include <algorithm>
#include <cmath>

#include "inspect/analysis.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::inspection {
namespace {

using Kind = Setting::Kind;

/// A float32 as its author typed it: 0.05, not 0.05000000074505806.
double shortest_decimal(double number) {
  return std::isnormal(static_cast<float>(number)) ? std::stod(to_string(static_cast<float>(number))) : number;
}

bool feeds_a_filter(const Node& comparison) {
  constexpr size_t most_steps = 8;
  Values reached = results_of(comparison);
  for (size_t next = 0; next < reached.size() && next < most_steps; ++next) {
    for (const Use& use : reached[next]->uses()) {
      if (filters(*use.node) || use.node->op() == Op::TopK) return true;
      const bool forwards_mask = moves_data(*use.node) || use.node->is({Op::And, Op::Or, Op::Not, Op::Where});
      if (forwards_mask) std::ranges::copy(results_of(*use.node), std::back_inserter(reached));
    }
  }
  return false;
}

/// Tells a score from a box's side by how it was computed.
Kind kind_of(const Value* value, size_t most_steps = 32) {
  for (size_t step = 0; step < most_steps && value && value->producer(); ++step) {
    const Node& node = *value->producer();
    if (node.is({Op::Sigmoid, Op::Softmax, Op::ReduceMax})) return Kind::ScoreThreshold;
    if (node.op() == Op::Concat) {
      // A packed head holds boxes beside scores.
      const Kind first = kind_of(node.inputs().front(), most_steps / 2);
      return first == kind_of(node.inputs().back(), most_steps / 2) ? first : Kind::Threshold;
    }
    if (node.op() == Op::Sub) return Kind::SizeThreshold;
    if (!moves_data(node) && !node.is({Op::Add, Op::Div, Op::Mul, Op::Sqrt, Op::TopK})) break;
    value = node.input(0);
  }
  return Kind::Threshold;
}

std::vector<Setting> threshold_of(const Node& node, bool has_boxes) {
  const bool is_flipped = !scalar_value(node.input(1));
  const Value* tested = node.input(is_flipped ? 1 : 0);
  const auto bound = scalar_value(node.input(is_flipped ? 0 : 1));
  if (!bound || !tested || !is_float(tested->dtype()) || !feeds_a_filter(node)) return {};
  bool is_lower_bound = node.is({Op::Greater, Op::GreaterOrEqual}) != is_flipped;
  bool is_strict = node.is({Op::Greater, Op::Less});
  // Before opset 12, a >= b is spelled Not(a < b).
  if (node.output()->has_one_consumer() && node.output()->uses()[0].node->op() == Op::Not) {
    is_lower_bound = !is_lower_bound;
    is_strict = !is_strict;
  }
  const Kind found = kind_of(tested), kind = found == Kind::SizeThreshold && !has_boxes ? Kind::Threshold : found;
  const std::string_view subject = kind == Kind::ScoreThreshold  ? "score"
                                   : kind == Kind::SizeThreshold ? "box side"
                                                                 : "value";
  return {{kind, shortest_decimal(*bound),
           cat(subject, is_lower_bound ? " >" : " <", is_strict ? " " : "= ", shortest_decimal(*bound)),
           label_of(node)}};
}

std::vector<Setting> settings_of_nms(const Node& node) {
  constexpr double no_limit = 2e9;
  std::vector<Setting> settings;
  if (const auto score = scalar_value(node.input(4))) {
    settings.push_back(
        {Kind::ScoreThreshold, shortest_decimal(*score), cat("score > ", shortest_decimal(*score)), label_of(node)});
  }
  if (const auto iou = node.input(3) ? scalar_value(node.input(3)) : 0.0) {
    settings.push_back({Kind::IouThreshold, shortest_decimal(*iou), cat("suppress at IoU > ", shortest_decimal(*iou)),
                        label_of(node)});
  }
  if (const auto limit = scalar_value(node.input(2)); limit && *limit < no_limit) {
    settings.push_back(
        {Kind::LimitPerClass, *limit, cat("keep ", static_cast<int64_t>(*limit), " for each class"), label_of(node)});
  }
  return settings;
}

/// A TopK, or a Slice of ranked or filtered rows, is a limit if it lowers the upper bound of an axis.
std::vector<Setting> limit_of(const Node& node) {
  const Shape *before = node.input(0)->shape(), *after = node.output() ? node.output()->shape() : nullptr;
  if (!before || !after || before->size() != after->size()) return {};
  const auto operands = node.op() == Op::Slice ? slice_operands_of(node) : std::nullopt;
  const auto is_zero = [](const Dim& start) { return start == 0; };
  if (node.op() == Op::Slice && (!operands || !operands->starts || !std::ranges::all_of(*operands->starts, is_zero)))
    return {};
  for (size_t axis = 0; axis < before->size(); ++axis) {
    const bool is_list = node.op() == Op::TopK || node.input(0)->producer_if(Op::TopK) ||
                         ((*before)[axis].bounds().high != unbounded && !(*before)[axis].is_constant()) ||
                         (axis == 0 && !(*before)[0].is_constant() && is_integer(node.input(0)->dtype()));
    const int64_t most = (*after)[axis].bounds().high;
    const bool is_strided = operands && std::ranges::count(operands->steps, 1) < std::ssize(operands->steps);
    if (is_list && !is_strided && most > 0 && most < (*before)[axis].bounds().high) {
      return {{Kind::Limit, static_cast<double>(most),
               cat(node.op() == Op::TopK ? "keep the best " : "keep the first ", most), label_of(node)}};
    }
  }
  return {};
}

}  // namespace

std::vector<Setting> settings_of(const Node& node, bool has_boxes) {
  if (node.op() == Op::NonMaxSuppression) return settings_of_nms(node);
  if (node.is({Op::TopK, Op::Slice})) return limit_of(node);
  if (node.is({Op::Greater, Op::GreaterOrEqual, Op::Less, Op::LessOrEqual})) return threshold_of(node, has_boxes);
  return {};
}

}  // namespace onnxcut::inspection
