// A number does not say what it was computed from, so this does not look for the old size. It infers the model at both
// sizes and asks each node for a reason why it suits any size. An operator or a constant that has none is refused.
#include "edit/interface/baked_sizes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <unordered_map>

#include "analysis/walks.h"
#include "edit/interface/derive_sizes.h"
#include "edit/interface/size_free_numbers.h"
#include "functions/inline.h"
#include "onnxcut/base/text.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/views.h"
#include "ops/traits.h"

namespace onnxcut {
namespace {

using Reason = std::optional<std::string>;

/// A larger pool is usually an adaptive one, whose kernel the exporter has computed from the size.
constexpr int64_t largest_usual_kernel = 3;
constexpr std::string_view adaptive_pool_reason = "may have been an adaptive pool, whose result has a fixed size";

/// Whether all operands after the first are trained or calibrated.
bool has_parameters(const Node& node) {
  return node.is({Op::BatchNormalization, Op::DequantizeLinear, Op::GroupNormalization, Op::InstanceNormalization,
                  Op::LayerNormalization, Op::PRelu, Op::QuantizeLinear, Op::RMSNormalization});
}

/// Whether the operator has no operand or attribute that could hold a size.
bool holds_no_size(const Node& node) {
  return is_reduction(node.op()) || node.is({Op::ArgMax,       Op::ArgMin,
                                             Op::Cast,         Op::CastLike,
                                             Op::CumSum,       Op::DepthToSpace,
                                             Op::Dropout,      Op::DynamicQuantizeLinear,
                                             Op::Flatten,      Op::GlobalAveragePool,
                                             Op::GlobalLpPool, Op::GlobalMaxPool,
                                             Op::Hardmax,      Op::Identity,
                                             Op::LogSoftmax,   Op::LpNormalization,
                                             Op::LRN,          Op::MeanVarianceNormalization,
                                             Op::Shape,        Op::Size,
                                             Op::Softmax,      Op::SpaceToDepth,
                                             Op::Squeeze,      Op::Transpose,
                                             Op::Unsqueeze});
}

/// The contents of a constant, up to their order and type.
std::optional<std::vector<double>> numbers_in(const Value* value) {
  for (; value; value = value->producer()->input(0)) {
    if (const std::optional<Ints> whole = known_ints(value)) return std::vector<double>(whole->begin(), whole->end());
    const Tensor* tensor = value->constant() ? value->constant() : value->initializer();
    if (tensor && is_plain(tensor->dtype())) return tensor->doubles();
    if (!value->producer() || !moves_data(*value->producer())) break;
  }
  return std::nullopt;
}

bool is_nonzero(const Ints& growth) { return growth != Ints(growth.size(), 0); }

class BakedSizeFinder {
 public:
  BakedSizeFinder(const Model& original, const Model& resized, const SizeIntents& intents)
      : old_(original.clone()), new_(resized.clone()) {
    pair_inputs();
    const std::vector<const Node*> nodes = resized.graph().nodes();
    const std::vector<Node*> clones = new_.graph().nodes();
    SizeIntents cloned_intents;
    for (size_t i = 0; i < nodes.size(); ++i) {
      clones_[nodes[i]] = clones.at(i);
      if (intents.contains(nodes[i])) cloned_intents[clones[i]] = intents.at(nodes[i]);
    }
    for (Model* model : {&old_, &new_}) {
      inline_functions(*model);
      infer_shapes(*model);
    }
    const std::vector<Graph*> old_graphs = old_.graph().all_graphs(), new_graphs = new_.graph().all_graphs();
    for (size_t g = 0; g < new_graphs.size(); ++g) {
      const Values old_values = defined_values(*old_graphs.at(g)), new_values = defined_values(*new_graphs[g]);
      for (size_t i = 0; i < new_values.size(); ++i) counterparts_[new_values[i]] = old_values.at(i);
    }
    if (!changes_only_batch_ && !is_symbolic_) derived_ = derive_sizes(new_, counterparts_, cloned_intents);
  }

  /// What must be added to the sizes of a node of the resized model's main graph. Empty where nothing must.
  Ints growth_of(const Node& node) const {
    const auto found = derived_.growth.find(clones_.at(&node));
    return found != derived_.growth.end() && is_nonzero(found->second) ? found->second : Ints();
  }

  bool is_ambiguous(const Node& node) const { return std::ranges::count(derived_.ambiguous, clones_.at(&node)) > 0; }

  /// Whether a node that needs other sizes lies in the body of a local function.
  bool needs_inlining() const {
    std::unordered_set<const Node*> outside;
    for (const auto& [node, clone] : clones_) outside.insert(clone);
    return std::ranges::any_of(derived_.growth, [&outside](const auto& entry) {
      return is_nonzero(entry.second) && !outside.contains(entry.first);
    });
  }

  /// Why a node may still assume the old sizes. The resized model must have no shape conflict.
  Reason find() {
    if (derived_.adaptive_pool) return cat(describe(*derived_.adaptive_pool), ' ', adaptive_pool_reason);
    Values outputs;
    for (const Graph* graph : new_.graph().all_graphs())
      std::ranges::copy(graph->outputs(), std::back_inserter(outputs));
    for (const Value* input : required_inputs(new_)) varying_.insert(input);
    trace(new_.graph());
    after_layers_ = upstream_of(outputs, [this](const Node& node) { return applies_weights(node); });
    return old_sizes_.empty() ? std::nullopt : find_in(new_.graph());
  }

 private:
  /// Gives both models numbers for all their input sizes, since those are inferred through more than symbols are.
  void pair_inputs() {
    constexpr int64_t any_size = 64;
    for (size_t i = 0; i < new_.graph().inputs().size(); ++i) {
      std::optional<Shape>&now = new_.graph().inputs()[i]->declared.shape,
      &then = old_.graph().inputs()[i]->declared.shape;
      if (!now || !then) continue;
      for (size_t axis = 0; axis < now->size(); ++axis) {
        Dim &size = (*now)[axis], &old = (*then)[axis];
        if (!old.is_constant()) old = size = size.constant().value_or(axis == 0 ? 1 : any_size);
        if (size == old) continue;
        old_sizes_.insert(old.constant().value_or(0));
        changes_only_batch_ = changes_only_batch_ && axis == 0 && old == 1;
        has_symbolic_side_ = has_symbolic_side_ || (axis > 0 && !size.is_constant());
        is_symbolic_ = is_symbolic_ || !size.is_constant();
        if (!size.is_constant()) size = old * 2;
      }
    }
  }

  void trace(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      const Values operands = node->op() == Op::CastLike ? Values{node->input(0)} : operands_of(*node);
      if (std::ranges::all_of(operands, [this](const Value* operand) { return is_constant(operand); })) continue;
      for (const Graph* subgraph : node->subgraphs()) trace(*subgraph);
      const auto is_size_dependent = [this](const Value* operand) { return size_dependent_.contains(operand); };
      const bool passes_first = moves_data(*node) || node->op() == Op::Resize;
      const bool inherits =
          passes_first ? is_size_dependent(node->input(0)) : std::ranges::any_of(operands, is_size_dependent);
      for (const Value* result : results_of(*node)) {
        varying_.insert(result);
        if (!applies_weights(*node) && (inherits || gives_size_dependent_values(*node))) size_dependent_.insert(result);
        for (const int64_t axis : resized_axes(result)) old_sizes_.insert(old_size(result, axis).value_or(0));
      }
    }
  }

  /// Whether the node's result is a size, a position, or a sum that grows with the size.
  bool gives_size_dependent_values(const Node& node) const {
    const auto is_across = [&](int64_t axis) { return is_resized(node.input(0), axis); };
    if (node.is({Op::ReduceMax, Op::ReduceMean, Op::ReduceMin})) return false;
    if (is_reduction(node.op()))
      return std::ranges::any_of(axes_of(node).value_or(resized_axes(node.input(0))), is_across);
    if (node.is({Op::ArgMax, Op::ArgMin, Op::LogSoftmax, Op::Softmax, Op::TopK}))
      return is_across(axis_of(node).value_or(0));
    if (node.op() == Op::MatMul) return is_across(node.input(0)->rank().value_or(1) - 1);
    return node.is({Op::CumSum, Op::Einsum, Op::Gemm, Op::GlobalLpPool, Op::Shape, Op::Size});
  }

  bool is_constant(const Value* value) const { return value && !varying_.contains(value); }
  bool applies_weights(const Node& node) const { return is_layer(node) && is_constant(node.input(1)); }

  /// Constant, or computed from sizes that stay.
  bool is_fixed(const Value* value) const {
    return is_constant(value) ||
           (value && value->facts.elements && value->facts.elements == counterparts_.at(value)->facts.elements);
  }

  std::optional<int64_t> old_size(const Value* value, int64_t axis) const {
    const Value* old = counterparts_.at(value);
    return old->rank() > axis ? old->shape()->at(axis).constant() : std::nullopt;
  }

  /// A size that inference has lost track of may have changed too.
  bool is_resized(const Value* value, int64_t axis) const {
    if (!value || axis < 0 || value->rank() <= axis) return false;
    const Dim& size = value->shape()->at(axis);
    return size.is_constant() ? size.constant() != old_size(value, axis) : size.depends_on(Origin::Unknown);
  }

  Ints resized_axes(const Value* value) const {
    Ints axes = iota(value ? value->rank().value_or(0) : 0);
    std::erase_if(axes, [&](int64_t axis) { return !is_resized(value, axis); });
    return axes;
  }

  Reason find_in(const Graph& graph) const {
    for (const Node* node : graph.nodes()) {
      if (std::ranges::all_of(results_of(*node), [this](const Value* result) { return is_constant(result); })) continue;
      if (const Reason reason = examine(*node)) return cat(describe(*node), ' ', *reason);
      for (const Graph* branch : node->subgraphs()) {
        if (Reason reason = find_in(*branch)) return reason;
      }
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      if (is_constant(graph.outputs()[i])) return cat("the output ", quote(graph.ports()[i].name), " is a constant");
    }
    return std::nullopt;
  }

  Reason examine(const Node& node) const {
    if (derived_.growth.contains(&node)) return std::nullopt;
    for (const int64_t axis : resized_axes(node.input(0))) {
      if (axis >= 2 && is_exported_as_adaptive(node)) return std::string(adaptive_pool_reason);
      if (fixes_axis(node, axis)) return cat("has constants for axis ", axis, " of its input, whose size has changed");
    }
    if (node.op() == Op::Squeeze && node.output()->rank() != counterparts_.at(node.output())->rank())
      return "would drop different axes at the new size";
    if (has_parameters(node) || holds_no_size(node)) return std::nullopt;
    if (is_layer(node)) return examine_layer(node);
    if (is_elementwise(node.op())) return examine_formula(node);
    switch (node.op()) {
      case Op::Reshape: return is_constant(node.input(0)) ? examine_operands(node) : examine_reshape(node);
      case Op::Concat: return examine_concat(node);
      case Op::Gather:  // A table that is read at positions is a grid; an embedding is read at the caller's indices.
        return is_constant(node.input(0)) && size_dependent_.contains(node.input(1)) ? examine_operands(node)
                                                                                     : Reason();
      case Op::Resize:
      case Op::Upsample: return examine_resize(node);
      case Op::Pad: return is_constant(node.input(2)) ? examine_operand(node, 2) : Reason();
      case Op::Slice: return is_constant(node.input(0)) ? examine_operand(node, 0) : Reason();
      case Op::If: return is_constant(node.input(0)) ? Reason("branches on a constant") : Reason();
      case Op::ConstantOfShape: {
        const auto* fill = node.find<Tensor>("value");
        return fill && is_plain(fill->dtype()) ? examine_numbers(node, fill->doubles()) : Reason();
      }
      case Op::Expand:
        if (is_constant(node.input(1)) && examine_operand(node, 1)) return "expands to fixed sizes";
        return examine_operands(node);
      case Op::Einsum:
      case Op::Range: return examine_operands(node);
      case Op::AveragePool:
      case Op::LpPool:
      case Op::MaxPool:
      case Op::Split:
      case Op::TopK: return std::nullopt;
      default: return "is not known to suit any size";
    }
  }

  /// Weights pass, but a matrix that is half zeros spells a formula, such as one factor for each coordinate.
  Reason examine_layer(const Node& node) const {
    if (node.is({Op::GRU, Op::LSTM, Op::RNN}) && is_constant(node.input(4))) return "has constant lengths";
    if (node.op() == Op::Gemm && node.get_float("alpha") != 1) return examine_numbers(node, {node.get_float("alpha")});
    constexpr int64_t largest_formula = 64;
    for (size_t i = 0; i < 2; ++i) {
      const std::optional<Ints> sizes = is_constant(node.input(i)) ? node.input(i)->sizes() : std::nullopt;
      if (!sizes || element_count(*sizes) > largest_formula || !node.is({Op::Gemm, Op::MatMul})) continue;
      const std::vector<double> numbers = numbers_in(node.input(i)).value_or(std::vector<double>());
      if (2 * std::ranges::count(numbers, 0.0) >= std::ssize(numbers)) return examine_numbers(node, numbers);
    }
    return std::nullopt;
  }

  Reason examine_formula(const Node& node) const {
    const std::optional<ClipBounds> bounds = node.op() == Op::Clip ? clip_bounds_of(node) : std::nullopt;
    if (bounds) {
      const bool is_relu6 = bounds->low == 0 && bounds->high == 6 && !old_sizes_.contains(6);
      return is_relu6 && !size_dependent_.contains(node.output()) ? Reason()
                                                                  : examine_numbers(node, {bounds->low, bounds->high});
    }
    if (node.op() == Op::Pow && is_constant(node.input(1))) return std::nullopt;  // An exponent has no unit.
    return examine_operands(node);
  }

  /// The constants in a Reshape's target are judged by the shapes that they give.
  Reason examine_concat(const Node& node) const {
    const auto is_target = [](const Use& use) { return use.node->op() == Op::Reshape && use.index == 1; };
    if (changes_only_batch_ || std::ranges::all_of(node.output()->uses(), is_target)) return std::nullopt;
    const bool has_constant = std::ranges::any_of(node.inputs(), [this](Value* input) { return is_constant(input); });
    if (has_constant && !node.output()->facts.elements) return "adds a constant of a fixed length";
    return examine_operands(node);
  }

  /// Other scales than those between a pyramid's levels are a wanted size over the old one.
  Reason examine_resize(const Node& node) const {
    const auto [scales, sizes] = resize_operands_of(node);
    if (changes_only_batch_ && !is_constant(node.input(0))) return std::nullopt;
    if (is_constant(node.input(0))) return "resizes a constant table";
    if (is_constant(sizes)) return "resizes to a fixed size";
    std::optional<std::vector<double>> factors = std::vector<double>();
    if (is_constant(scales)) factors = numbers_in(scales);
    if (const auto* listed = node.find<std::vector<float>>("scales")) factors.emplace(listed->begin(), listed->end());
    // Nobody asks for a scale of 1, but a fixed size gives one where the input has that size already.
    if (factors && !factors->empty() && std::ranges::count(*factors, 1.0) == std::ssize(*factors))
      return "has a scale of 1, which may stand for a fixed size";
    const auto is_power_of_two = [](double scale) { return std::exp2(std::round(std::log2(scale))) == scale; };
    return factors && std::ranges::all_of(*factors, is_power_of_two) ? Reason() : "has a scale that is no power of two";
  }

  Reason examine_operands(const Node& node) const {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (Reason reason = is_constant(node.input(i)) ? examine_operand(node, i) : std::nullopt) return reason;
    }
    return std::nullopt;
  }

  Reason examine_operand(const Node& node, size_t index) const {
    if (place_of(node) == Place::PerSample) return std::nullopt;
    const Value* operand = node.input(index);
    const std::optional<std::vector<double>> numbers = numbers_in(operand);
    const std::optional<Ints> sizes = operand->sizes();
    if (!numbers || !sizes) return cat("reads ", quote(operand->name), ", which is computed from constants");
    if (!is_broadcasting(node.op()) || numbers->size() == 1) return examine_numbers(node, *numbers);

    const auto is_as_large = [&](const Value* other) {
      return !is_constant(other) && other->shape() && node.output()->shape() &&
             *other->shape() == *node.output()->shape();
    };
    const bool is_vector = std::ssize(*sizes) - std::ranges::count(*sizes, 1) <= 1;
    if (!is_vector || std::ranges::none_of(node.inputs(), is_as_large))
      return cat("reads the table ", quote(operand->name));
    const Node* source = node.op() == Op::Add ? node.input(1 - index)->producer() : nullptr;
    const bool is_bias = source && applies_weights(*source);
    if ((is_bias || place_of(node) == Place::BeforeLayers) && look_trained(*numbers)) return std::nullopt;
    return examine_numbers(node, *numbers);
  }

  Place place_of(const Node& node) const {
    const Value* result = node.output();
    if (result->facts.elements) return Place::Sizes;
    if (size_dependent_.contains(result)) return Place::Elsewhere;
    return changes_only_batch_              ? Place::PerSample
           : after_layers_.contains(result) ? Place::Elsewhere
                                            : Place::BeforeLayers;
  }

  Reason examine_numbers(const Node& node, const std::vector<double>& numbers) const {
    const bool is_factor = node.is({Op::Div, Op::Einsum, Op::Gemm, Op::MatMul, Op::Mod, Op::Mul});
    for (const double number : numbers) {
      if (!is_size_free(number, is_factor, place_of(node), old_sizes_))
        return cat("computes with the constant ", static_cast<float>(number), ", which may follow from the old size");
    }
    return std::nullopt;
  }

  /// Whether a constant says how much of this resized axis to take or to make.
  bool fixes_axis(const Node& node, int64_t axis) const {
    switch (node.op()) {
      case Op::Resize:
      case Op::Upsample: return !is_resized(node.output(), axis);
      case Op::Split: return axis_of(node) == axis && (!node.input(1) || is_fixed(node.input(1)));
      case Op::Slice: return fixes_slice(node, axis);
      case Op::Gather: {
        const std::optional<Ints> indices = known_ints(node.input(1));
        const bool takes_an_end = (indices == Ints{0} || indices == Ints{-1}) && old_size(node.input(0), axis) != 1;
        return axis_of(node) == axis && is_fixed(node.input(1)) && !takes_an_end;
      }
      case Op::TopK: return axis_of(node) == axis && (!node.input(1) || is_fixed(node.input(1)));
      case Op::Pad: return fixes_padding(node, axis);
      case Op::AveragePool:
      case Op::Conv:
      case Op::ConvInteger:
      case Op::ConvTranspose:
      case Op::LpPool:
      case Op::MaxPool:
      case Op::QLinearConv: return axis >= 2 && fixes_window(node, axis);
      default: return false;
    }
  }

  /// "Same" padding depends on what the stride leaves of the size.
  bool keeps_remainder(const Value* value, int64_t axis, int64_t stride) const {
    const std::optional<int64_t> size = value->shape()->at(axis).constant(), old = old_size(value, axis);
    return stride == 1 || (!has_symbolic_side_ && size && old && (*size - *old) % stride == 0);
  }

  bool fixes_window(const Node& node, int64_t axis) const {
    const std::optional<Window> window = window_of(node);
    if (!window || node.attribute("output_shape")) return true;
    const auto place = static_cast<size_t>(axis - 2);
    const int64_t kernel = window->kernel.at(place), stride = window->strides.at(place);
    const int64_t before = window->pads.at(place), after = window->pads.at(place + window->kernel.size());
    const bool keeps_size = stride == 1 && (before + after == kernel - 1 || window->auto_pad.starts_with("SAME"));
    if (node.op() == Op::ConvTranspose || (keeps_size && kernel > 1)) return false;
    if (before != after && !keeps_remainder(node.input(0), axis, stride)) return true;
    const bool was_global = kernel > 1 && kernel == old_size(node.input(0), axis) && old_size(node.output(), axis) == 1;
    if (is_layer(node)) return was_global && kernel > largest_usual_kernel;
    if (kernel > largest_usual_kernel) return true;
    // An adaptive pool to the size that its input already has does nothing.
    const auto is_one = [](int64_t number) { return number == 1; };
    const bool does_nothing =
        std::ranges::all_of(window->kernel, is_one) && std::ranges::all_of(window->strides, is_one);
    return does_nothing || (was_global && node.op() != Op::MaxPool);
  }

  /// A window's padding is about even, and shorter than the window. Any other pads up to a size or to a multiple, even
  /// where the old size needed none.
  bool fixes_padding(const Node& node, int64_t axis) const {
    if (node.input(1) && !is_fixed(node.input(1))) return false;
    const std::optional<Padding> padding = padding_of(node);
    const std::optional<Ints> befores = padding ? constants(padding->before) : std::nullopt;
    const std::optional<Ints> afters = padding ? constants(padding->after) : std::nullopt;
    if (!befores || !afters) return true;
    const int64_t before = befores->at(axis), after = afters->at(axis);
    if (before < 0 || after < 0 || after > before + 1) return true;
    const auto suits = [&](const Use& use) {
      const bool slides = use.node->is({Op::AveragePool, Op::Conv, Op::LpPool, Op::MaxPool}) && axis >= 2;
      const std::optional<Window> window = slides ? window_of(*use.node) : std::nullopt;
      if (before + after == 0) return axis < 2 || use.node->op() == Op::AveragePool;
      // One more than an even size is no multiple that a network asks for.
      if (!window)
        return before + after == 1 && old_size(node.input(0), axis).value_or(1) % 2 == 0 &&
               keeps_remainder(node.input(0), axis, 2);
      const int64_t reach = (window->kernel.at(axis - 2) - 1) * window->dilations.at(axis - 2);
      const bool is_full = before + after == reach && before == after;
      return before + after <= reach && (is_full || keeps_remainder(node.input(0), axis, window->strides.at(axis - 2)));
    };
    return !std::ranges::all_of(node.output()->uses(), suits);
  }

  /// Bounds at the axis's ends, as in x[1::2] or x[1:-1], suit any size; so do those that follow the size.
  bool fixes_slice(const Node& node, int64_t axis) const {
    const std::optional<SliceOperands> now = slice_operands_of(node);
    const std::optional<SliceOperands> then = slice_operands_of(*counterparts_.at(node.output())->producer());
    if (!now || !then) return is_fixed(node.input(1)) || is_fixed(node.input(2));
    const size_t place = std::ranges::find(now->axes, axis) - now->axes.begin();
    if (place == now->axes.size()) return false;
    constexpr int64_t endless = 1 << 30;
    const int64_t margin = std::abs(now->steps[place]);
    if (margin > 2) return true;
    const auto is_baked = [&](const std::optional<Shape>& bounds, const std::optional<Shape>& old_bounds,
                              size_t input) {
      if (!bounds || !old_bounds) return is_fixed(node.input(input));
      const std::optional<int64_t> bound = (*bounds)[place].constant();
      if (!bound || bound != (*old_bounds)[place].constant() || *bound >= endless || *bound <= -endless) return false;
      return std::abs(*bound) > margin || bound == old_size(node.input(0), axis);
    };
    return is_baked(now->starts, then->starts, 1) || is_baked(now->ends, then->ends, 2);
  }

  /// The sizes of a result that stay as they were must come from sizes of the input that do.
  Reason examine_reshape(const Node& node) const {
    const Value *input = node.input(0), *result = node.output();
    if (!input->shape() || !result->shape()) return "has a shape that is known only at run time";
    const Ints from = resized_axes(input), to = resized_axes(result);
    if (from.empty()) return std::nullopt;
    // The products of the sizes before the resized axes, after them, and of all that stay.
    const auto kept = [](const Value* value, const Ints& axes) {
      Shape shape = *value->shape();
      for (const int64_t axis : axes) shape[axis] = 1;
      return std::array{product({shape.begin(), shape.begin() + axes.front()}),
                        product({shape.begin() + axes.back() + 1, shape.end()}), product(shape)};
    };
    const auto is_multiple = [](const Dim& whole, const Dim& part) { return exact_div(whole, part).has_value(); };
    if (!to.empty() && (from.front() != 0 || to.front() == 0 || result->shape()->front() != 1) &&
        std::ranges::equal(kept(input, from), kept(result, to), is_multiple))
      return std::nullopt;
    return cat("reshapes ", *input->shape(), " to ", *result->shape(), ", keeping sizes that belong to the old input");
  }

  Model old_, new_;
  Counterparts counterparts_;
  DerivedSizes derived_;
  std::unordered_map<const Node*, const Node*> clones_;  ///< From the caller's resized model to `new_`.
  ValueSet varying_;
  ValueSet size_dependent_;         ///< Computed from a size, a position or a sum, with no layer since.
  ValueSet after_layers_;           ///< The values that reach an output other than through a layer.
  std::set<int64_t> old_sizes_;     ///< Of every axis that changes, in any tensor.
  bool changes_only_batch_ = true;  ///< Only first axes of size 1 change.
  bool has_symbolic_side_ = false;  ///< Another axis becomes symbolic.
  bool is_symbolic_ = false;        ///< Any axis does, so that `new_` has a made-up number there.
};

/// False where an element that must grow depends on a free size, such as the batch's.
bool grow_sizes(Node& node, const Ints& growth) {
  Value* operand = node.input(sizes_operand(node));
  const std::optional<Shape>& elements = operand->facts.elements;
  Ints sizes = operand->constant() ? known_ints(operand).value() : Ints(growth.size(), 0);
  for (size_t i = 0; i < growth.size(); ++i) {
    if (growth[i] != 0 && !operand->constant() && !(elements && elements->at(i).is_constant())) return false;
    sizes[i] += growth[i];
  }
  Value* grown = node.graph().add_initializer(Tensor::of({std::ssize(sizes)}, sizes));
  if (!operand->constant()) grown = node.graph().add_node(Op::Add, {operand, grown}).output();
  node.set_input(sizes_operand(node), grown);
  return true;
}

}  // namespace

Adaptation adapt_to_input_sizes(const Model& original, Model& resized, const SizeIntents& intents) {
  BakedSizeFinder finder(original, resized, intents);
  if (finder.needs_inlining()) {
    // Each call of a function may need its own sizes.
    Model inlined = original.clone();
    for (Model* model : {&inlined, &resized}) {
      inline_functions(*model);
      infer_shapes(*model);
    }
    return adapt_to_input_sizes(inlined, resized, intents);
  }
  Adaptation result;
  const std::vector<Node*> nodes = resized.graph().nodes();
  std::ranges::copy_if(nodes, std::back_inserter(result.ambiguous),
                       [&finder](const Node* node) { return finder.is_ambiguous(*node); });
  if (!result.ambiguous.empty()) return result;
  for (Node* node : nodes) {
    const Ints growth = finder.growth_of(*node);
    if (growth.empty()) continue;
    if (!grow_sizes(*node, growth)) return {describe(*node) + " computes its sizes from a symbolic dimension"};
    result.changed.push_back(node);
  }
  if (!result.changed.empty()) resized.graph().remove_dead_code();
  const std::optional<ShapeConflict> conflict = infer_shapes(resized);
  result.obstacle =
      conflict ? cat(describe(*conflict->node), " could no longer run: ", conflict->reason) : finder.find();
  return result;
}

}  // namespace onnxcut
