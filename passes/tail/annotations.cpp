#include "tail/annotations.h"

#include <array>

#include "io/annotations.h"

namespace onnxcut::tail {
namespace {

const char* key_of(Annotation kind) {
  constexpr std::array keys{"onnxcut.any_tie_order",    "onnxcut.ranks_as_scores", "onnxcut.no_empty_boxes",
                            "onnxcut.raised_threshold", "onnxcut.combined_nms",    "onnxcut.widened",
                            "onnxcut.distinct_indices", "onnxcut.rounded",         "onnxcut.ranks_last"};
  return keys.at(static_cast<size_t>(kind));
}

/// Migrates models of 0.2.0, which named such a node after its target.
bool is_implied_by_name(const Node& node, Annotation annotation) {
  using enum Annotation;
  if (node.op() == Op::TopK) {
    return annotation == AnyTieOrder && node.name.starts_with("onnxcut_") &&
           node.name.find("_TopK_") != std::string::npos;
  }
  if (node.name.starts_with("onnxcut_tflite_NonMaxSuppression_")) return annotation != CombinedNms;
  if (node.name.starts_with("onnxcut_openvino_NonMaxSuppression_")) return annotation == RaisedThreshold;
  return node.name.starts_with("onnxcut_openvino_RoiAlign_") && annotation == NoEmptyBoxes;
}

}  // namespace

void annotate(Node& node, Annotation annotation) { onnxcut::annotate(node, key_of(annotation), "1"); }

bool has_annotation(const Node& node, Annotation annotation) {
  return onnxcut::annotation(node, key_of(annotation)) || is_implied_by_name(node, annotation);
}

void copy_annotations(const Node& from, Node& to) {
  using enum Annotation;
  for (const Annotation annotation : {AnyTieOrder, RanksAsScores, NoEmptyBoxes, RaisedThreshold}) {
    if (has_annotation(from, annotation)) annotate(to, annotation);
  }
}

}  // namespace onnxcut::tail
