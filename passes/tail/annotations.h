#pragma once

#include "onnxcut/ir/graph.h"

namespace onnxcut::tail {

/// What a lowering has made sure of around a node, and what the node's operands would not show. It is saved in the
/// node's metadata, so that a second run neither reports the node nor corrects it twice.
enum class Annotation : uint8_t {
  AnyTieOrder,      ///< TopK: its consumers get the same results however it orders equal values.
  RanksAsScores,    ///< NMS: no two scores are equal.
  NoEmptyBoxes,     ///< NMS, RoiAlign: every box has an area.
  RaisedThreshold,  ///< NMS: the IoU threshold is one float step up, for a runtime that suppresses at equality.
  CombinedNms,      ///< NMS: it belongs to the standard form of a CombinedNms.
  Widened,          ///< Cast: it narrows the int64 result of a node that computed in int32.
  DistinctIndices,  ///< ScatterND: no index repeats, but that of a row which nothing reads.
  Rounded,          ///< Cast: it leads into or out of the arithmetic that rounds to float16.
  RanksLast,        ///< Where: its second side is padding, which need only rank after every value of the first.
};

void annotate(Node& node, Annotation annotation);
bool has_annotation(const Node& node, Annotation annotation);
/// Hands on all but `CombinedNms`, which speaks of the nodes around it.
void copy_annotations(const Node& from, Node& to);

}  // namespace onnxcut::tail
