// Small integer tensors whose elements are known as expressions of sizes, made anew from the fewest nodes.

#include <algorithm>

#include "onnxcut/ops/views.h"
#include "onnxcut/rewrite/rewriter.h"
#include "ops/traits.h"
#include "simplify/consumers.h"
#include "simplify/families.h"
#include "simplify/kernels.h"
#include "simplify/movement/cost.h"
#include "simplify/movement/reshaping.h"

namespace onnxcut {
namespace movement {
namespace {

/// Its elements, if some are symbolic.
const Shape* symbolic_elements(const Value* value) {
  return value && value->facts.elements && !constants(*value->facts.elements) ? &*value->facts.elements : nullptr;
}

/// An Identity that is still there computes nothing: it gives an output its name.
const Shape* sizes_computed_by(const Node& node) {
  return node.outputs().size() == 1 && node.op() != Op::Identity ? symbolic_elements(node.output()) : nullptr;
}

bool contains(const Shape* dims, const Dim& dim) { return dims && std::ranges::find(*dims, dim) != dims->end(); }

/// Some sizes, as a Shape of `tensor` and perhaps a Gather from it.
struct ShapeQuery {
  Value* tensor = nullptr;
  Ints axes;
  bool scalar = false;
  int nodes = 0;  ///< 1 if a Shape gives them alone, else 2.

  Value* build(Builder& builder) const {
    Attributes part;
    if (nodes == 1 && std::ssize(axes) != tensor->rank()) part = {{"start", axes.front()}, {"end", axes.back() + 1}};
    Value* shape = builder.op(Op::Shape, {tensor}, part);
    return nodes == 1 ? shape : builder.gather(shape, scalar ? builder.scalar_int(axes[0]) : builder.ints(axes));
  }
};

std::optional<ShapeQuery> shape_query_of(Value* tensor, const Shape& sizes, bool scalar, int64_t opset) {
  const Shape* shape = tensor->shape();
  if (!shape) return std::nullopt;
  ShapeQuery query{tensor, {}, scalar, 2};
  if (const auto run = std::ranges::search(*shape, sizes); !run.empty()) {
    for (auto dim = run.begin(); dim != run.end(); ++dim) query.axes.push_back(dim - shape->begin());
    if (!scalar && (opset >= 15 || sizes.size() == shape->size())) query.nodes = 1;
    return query;
  }
  for (const Dim& size : sizes) {
    if (!contains(shape, size)) return std::nullopt;
    query.axes.push_back(std::ranges::find(*shape, size) - shape->begin());
  }
  return query;
}

/// The values that `size` came through on its way to `value`, nearest first. The list ends in null if it was cut short.
Values provenance(const Value* value, const Dim& size, const Model& model) {
  constexpr size_t longest = 128;
  const Symbol* symbol = size.symbol();
  Value* origin = symbol && symbol->origin == Origin::Input ? model.value(symbol->source) : nullptr;
  if (origin && (!origin->is_input() || origin->is_removed() || &origin->graph() != &model.graph())) origin = nullptr;

  Values path;
  while (const Node* node = value->producer()) {
    const Values& inputs = node->inputs();
    auto next = std::ranges::find_if(inputs, [&](const Value* input) {
      return input && (contains(input->shape(), size) || contains(symbolic_elements(input), size));
    });
    if (next == inputs.end() && symbolic_elements(value)) next = std::ranges::find_if(inputs, symbolic_elements);
    if (next == inputs.end()) break;
    value = path.emplace_back(*next);
    if (path.size() < longest) continue;
    if (!origin) path.push_back(nullptr);
    break;
  }
  if (origin) path.push_back(origin);
  return path;
}

/// The tensor whose Shape the value is, or is a part of.
const Value* tensor_read_by(const Value* value) {
  const Node* node = value->producer();
  if (node->is({Op::Gather, Op::Slice, Op::Squeeze})) node = node->input(0)->producer();
  return node && node->op() == Op::Shape ? node->input(0) : nullptr;
}

/// Whether a Shape that read it would keep a runtime, or a rule, from fusing a layer with what follows.
bool lies_within_fusion(const Value* tensor) {
  const auto joins = [](const Node& consumer) {
    return is_elementwise(consumer.op()) || consumer.is({Op::BatchNormalization, Op::Shape});
  };
  return follows_a_layer(tensor) && all_consumers(tensor, joins);
}

/// Sizes that are all read in one place leave equal nodes, which merge, and tensors that nothing else needs.
Replacement read_sizes_at_source(Node& node, Rewriter& build) {
  Value* value = node.output();
  const Shape* sizes = sizes_computed_by(node);
  if (!sizes || spells_position_ids(node)) return no_match;
  const Values path = provenance(value, *std::ranges::find(*sizes, false, &Dim::is_constant), build.model());
  const bool complete = path.empty() || path.back();
  const bool readable = value->dtype() == DType::Int64 && value->rank() && *value->rank() <= 1;
  // A dimension of Squeeze(Shape(x, start, end)) costs no more than one of Gather(Shape(x)).
  if (node.op() == Op::Squeeze && node.input(0)->producer_if(Op::Shape)) return no_match;

  std::optional<ShapeQuery> best;
  for (Value* candidate : path) {
    if (!candidate) break;
    if (candidate->facts.elements == *sizes && candidate->facts.type == value->facts.type) return candidate;
    const auto query = readable ? shape_query_of(candidate, *sizes, value->rank() == 0, build.opset()) : std::nullopt;
    if (!query || (best && lies_within_fusion(candidate))) continue;
    if (!best || query->nodes < best->nodes || (complete && query->nodes == best->nodes)) best = query;
  }
  const int now = node.op() == Op::Shape ? 1 : 2;
  if (!best || best->nodes > now || (best->nodes == now && best->tensor == tensor_read_by(value))) return no_match;
  return best->build(build);
}

/// What a list of sizes is computed from: other such lists, then the tensors whose shapes they read.
Values sources_of(const Value* value) {
  constexpr size_t most = 48;
  Values found;
  for (size_t next = 0; value && found.size() < most; value = next < found.size() ? found[next++] : nullptr) {
    if (!symbolic_elements(value) || !value->producer()) continue;
    for (Value* input : value->producer()->inputs()) {
      if (input && !input->constant() && std::ranges::count(found, input) == 0) found.push_back(input);
    }
  }
  return found;
}

/// A segment of a list of sizes, and how to get it.
struct Segment {
  size_t length = 0;
  int nodes = 0;
  Value* kept = nullptr;
  std::function<Value*(Builder&)> build;
};

Segment longest_segment(const Shape& wanted, const Values& from, int64_t opset) {
  const Shape numbers(wanted.begin(), std::ranges::find(wanted, false, &Dim::is_constant));
  Segment best{numbers.size(), 0, nullptr, [numbers](Builder& build) { return build.ints(*constants(numbers)); }};
  // Later sources_of lie further upstream, so they win a tie: more of the old nodes die.
  const auto offer = [&](Segment segment) {
    if (segment.length > best.length || (segment.length == best.length && segment.nodes <= best.nodes)) {
      best = std::move(segment);
    }
  };
  for (Value* value : from) {
    const Shape* elements = symbolic_elements(value);
    if (!elements) {
      const auto query = numbers.empty() ? shape_query_of(value, {wanted[0]}, false, opset) : std::nullopt;
      if (query) offer({1, query->nodes, value, [query](Builder& build) { return query->build(build); }});
    } else if (value->dtype() == DType::Int64 && value->rank() && *value->rank() <= 1 &&
               std::ranges::mismatch(*elements, wanted).in1 == elements->end()) {
      const auto way = *reshaping(*value->shape(), {std::ssize(*elements)});
      offer({elements->size(), way.nodes(), value, [way, value](Builder& build) { return way.apply(build, value); }});
    }
  }
  return best;
}

Replacement rebuild_sizes(Node& node, Rewriter& build) {
  const Value* value = node.output();
  const Shape* sizes = sizes_computed_by(node);
  if (!sizes || value->dtype() != DType::Int64 || value->rank() != 1 || spells_position_ids(node)) return no_match;
  const Values from = sources_of(value);
  std::vector<Segment> segments;
  Values kept;
  size_t added = 0;
  for (auto next = sizes->begin(); next != sizes->end(); next += static_cast<int64_t>(segments.back().length)) {
    const Segment& segment = segments.emplace_back(longest_segment({next, sizes->end()}, from, build.opset()));
    if (segment.length == 0) return no_match;
    kept.push_back(segment.kept);
    added += segment.nodes;
  }
  if (added + (segments.size() > 1 ? 1 : 0) >= savings_of({&node}, kept).nodes.size()) return no_match;
  Values parts;
  for (const Segment& segment : segments) parts.push_back(segment.build(build));
  return build.concat(parts, 0);
}

}  // namespace
}  // namespace movement

Rules size_rules() {
  using namespace movement;
  return {
      {"read_sizes_at_source",
       "Shape(f(x))[k] = Shape(x)[j], for the earliest x that has the size",
       {},
       read_sizes_at_source},
      {"rebuild_sizes",
       "Any computation of known sizes = Concat(sizes, numbers), where that takes fewer nodes",
       {},
       rebuild_sizes},
  };
}

}  // namespace onnxcut
