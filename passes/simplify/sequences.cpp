// Rules that turn sequences and optionals of known contents into plain tensors.
#include <algorithm>

#include "onnxcut/ops/views.h"
#include "simplify/families.h"
#include "simplify/operands.h"

namespace onnxcut {
namespace {

constexpr size_t longest_sequence = 1024;

// A position in [0, length), or up to `length` itself where one inserts.
std::optional<int64_t> position_of(const Value* position, int64_t length, bool inserts = false) {
  const auto numbers = known_ints(position);
  if (!numbers || numbers->size() != 1) return std::nullopt;
  const int64_t index = numbers->front() + (numbers->front() < 0 ? length : 0);
  return index >= 0 && index < length + (inserts ? 1 : 0) ? std::optional(index) : std::nullopt;
}

// The tensors in a sequence that is built from known ones at known positions.
std::optional<Values> contents_of(const Value* sequence) {
  using enum Op;
  std::vector<const Node*> edits;
  const Node* source = sequence->producer();
  for (; source && source->is({SequenceErase, SequenceInsert}); source = source->input(0)->producer()) {
    edits.push_back(source);
    if (edits.size() > longest_sequence) return std::nullopt;
  }
  if (!source || !source->is({SequenceConstruct, SequenceEmpty})) return std::nullopt;
  Values contents = source->inputs();
  for (size_t i = edits.size(); i-- > 0;) {
    const bool inserts = edits[i]->op() == SequenceInsert;
    const Value* given = edits[i]->input(inserts ? 2 : 1);
    const int64_t length = std::ssize(contents);
    const auto index = given ? position_of(given, length, inserts) : length - (inserts ? 0 : 1);
    if (!index || *index < 0) return std::nullopt;
    if (inserts) contents.insert(contents.begin() + *index, edits[i]->input(1));
    if (!inserts) contents.erase(contents.begin() + *index);
  }
  return contents;
}

Replacement resolve_sequence(Node& consumer, Rewriter& build) {
  auto contents = contents_of(consumer.input(0));
  if (!contents) return no_match;
  if (consumer.op() == Op::SequenceLength) return build.scalar_int(std::ssize(*contents));
  if (consumer.op() == Op::SequenceAt) {
    const auto index = position_of(consumer.input(1), std::ssize(*contents));
    return index ? (*contents)[*index] : no_match;
  }
  if (contents->empty()) return no_match;
  const int64_t axis = consumer.get_int("axis");
  for (Value*& part : *contents) {
    if (consumer.get_int("new_axis") != 0) part = build.unsqueeze(part, {axis});
  }
  return build.concat(*contents, axis);
}

// The length of each part of a SplitToSequence.
std::optional<Ints> part_sizes_of(const Node& split, int64_t axis) {
  auto given = split.input(1) ? known_ints(split.input(1)) : Ints{1};
  if (!given || given->empty() || std::ranges::min(*given) < 0) return std::nullopt;
  if (split.input(1) && split.input(1)->rank() != 0) return given;
  const auto total = split.input(0)->shape() ? (*split.input(0)->shape())[axis].constant() : std::nullopt;
  const int64_t chunk = given->front();
  if (!total || *total == 0 || chunk == 0 || *total / chunk > int64_t{longest_sequence}) return std::nullopt;
  Ints sizes(*total / chunk, chunk);
  if (*total % chunk != 0) sizes.push_back(*total % chunk);
  return sizes;
}

Replacement split_to_tensors(Node& split, Rewriter& build) {
  const auto axis = axis_of(split);
  const auto sizes = axis ? part_sizes_of(split, *axis) : std::nullopt;
  const bool squeezes = split.get_int("keepdims") == 0;
  // The specification ignores keepdims where sizes are given; ONNX Runtime does not where they are one number.
  if (!sizes || (squeezes && split.input(1) && split.input(1)->rank() == 0)) return no_match;
  const auto will_resolve = [&](const Use& use) {
    if (use.node->op() == Op::SequenceAt) return position_of(use.node->input(1), std::ssize(*sizes)).has_value();
    return use.node->is({Op::ConcatFromSequence, Op::SequenceLength});
  };
  if (!std::ranges::all_of(split.output()->uses(), will_resolve)) return no_match;
  Values parts = build.split(split.input(0), *axis, *sizes);
  for (Value*& part : parts) {
    if (squeezes && !split.input(1)) part = build.squeeze(part, {*axis});
  }
  return build.op(Op::SequenceConstruct, parts);
}

Replacement index_unbound(Node& at, Rewriter& build) {
  const Node* split = at.input(0)->producer_if(Op::SplitToSequence);
  if (!split || split->input(1) || split->get_int("keepdims") != 0 || at.input(1)->rank() != 0) return no_match;
  return build.gather(split->input(0), at.input(1), split->get_int("axis"));
}

Replacement resolve_optional(Node& consumer, Rewriter& build) {
  Value* given = consumer.input(0);
  const Node* optional = given ? given->producer_if(Op::Optional) : nullptr;
  if (given && !optional && given->dtype() == DType::Undefined) return no_match;
  Value* element = optional ? optional->input(0) : given;
  return consumer.op() == Op::OptionalGetElement ? element : build.scalar(DType::Bool, element ? 1 : 0);
}

}  // namespace

Rules sequence_rules() {
  using enum Op;
  return {
      {"resolve_sequence",
       "SequenceAt([a, b], 1) = b; ConcatFromSequence([a, b]) = Concat(a, b)",
       {ConcatFromSequence, SequenceAt, SequenceLength},
       resolve_sequence},
      {"split_to_tensors",
       "SplitToSequence(x) = [Split(x)], where all consumers resolve",
       {SplitToSequence},
       split_to_tensors},
      {"index_unbound", "SequenceAt(SplitToSequence<keepdims=0>(x), i) = Gather(x, i)", {SequenceAt}, index_unbound},
      {"resolve_optional",
       "OptionalGetElement(Optional(x)) = x",
       {OptionalGetElement, OptionalHasElement},
       resolve_optional},
  };
}

}  // namespace onnxcut
