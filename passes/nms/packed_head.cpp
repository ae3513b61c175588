#include <algorithm>
#include <set>

#include "nms/head.h"
#include "onnxcut/base/error.h"
#include "onnxcut/ops/traits.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::nms {
namespace {

Values outputs_of_rank(const Graph& graph, int64_t rank) {
  Values found;
  std::ranges::copy_if(graph.outputs(), std::back_inserter(found), [&](Value* v) { return v->rank() == rank; });
  return found;
}

Value* only_head(const Graph& graph) {
  const Values heads = outputs_of_rank(graph, 3);
  if (heads.size() == 1) return heads[0];
  throw RequestError("the model has ", heads.size(), " outputs of rank 3, so its raw head is not known; name it with ",
                     "\"head\", or give \"boxes\" and \"scores\"");
}

/// Whether an Exp lies between the head and the convolutions that it comes from.
bool decodes_boxes(const Value* head) {
  std::vector<const Value*> open{head};
  std::set<uint32_t> seen;
  while (!open.empty()) {
    const Node* node = open.back()->producer();
    open.pop_back();
    if (!node || node->op() == Op::Conv || !seen.insert(node->id()).second) continue;
    if (node->op() == Op::Exp) return true;
    std::ranges::copy_if(node->inputs(), std::back_inserter(open), [](const Value* input) { return input != nullptr; });
  }
  return false;
}

/// Where the Sigmoid that gives the scores ends, if the head is a Concat of its parts along the channels.
std::optional<int64_t> end_of_scores(const Value* head, int64_t axis, int64_t first_class) {
  while (head->producer_if(Op::Identity) || head->producer_if(Op::Cast)) head = head->producer()->input(0);
  const Node* concat = head->producer_if(Op::Concat);
  if (!concat || axis_of(*concat) != axis) return std::nullopt;
  int64_t end = 0;
  for (const Value* part : concat->inputs()) {
    end += size_of(part, axis);
    if (end > first_class) return part->producer_if(Op::Sigmoid) ? std::optional(end) : std::nullopt;
  }
  return std::nullopt;
}

/// The picture's height and width. Its channels are the shorter end of its last three axes.
std::pair<int64_t, int64_t> picture_size(const Graph& graph) {
  for (const Value* input : graph.inputs()) {
    if (input->initializer() || input->rank() != 4) continue;
    const Ints s = fixed_sizes(input);
    return s[1] <= s[3] ? std::pair(s[2], s[3]) : std::pair(s[1], s[2]);
  }
  throw RequestError("the boxes need decoding, but no input of rank 4 gives the size of their grids");
}

/// centre = (xy + cell) * stride, size = exp(wh) * stride
Value* decode(Builder& build, Value* boxes, const Ints& strides) {
  const auto [height, width] = picture_size(build.graph());
  const auto cells_in = [](int64_t length, int64_t stride) { return (length + stride - 1) / stride; };
  int64_t count = 0;
  for (const int64_t stride : strides) count += cells_in(height, stride) * cells_in(width, stride);
  if (count != size_of(boxes, 1)) {
    throw RequestError("the strides ", join(strides), " give ", count, " boxes on a picture of ", height, " x ", width,
                       ", but the head has ", size_of(boxes, 1), "; give the model's own \"strides\"");
  }
  Ints cells, scales;
  for (const int64_t stride : strides) {
    const int64_t across = cells_in(width, stride);
    for (int64_t cell = 0; cell < cells_in(height, stride) * across; ++cell) {
      cells.insert(cells.end(), {cell % across, cell / across});
      scales.push_back(stride);
    }
  }
  Value* grid = build.constant(Tensor::from_ints(DType::Float32, {1, count, 2}, cells));
  Value* centre = build.op(Op::Add, {columns(build, boxes, 0, 2), grid});
  Value* size = build.op(Op::Exp, {columns(build, boxes, 2, 4)});
  return build.op(Op::Mul, {build.concat({centre, size}, 2),
                            build.constant(Tensor::from_ints(DType::Float32, {1, count, 1}, scales))});
}

}  // namespace

Head unpack(Builder& build, const PackedHead& packed) {
  Value* tensor = packed.tensor ? packed.tensor : only_head(build.graph());
  const Ints sizes = fixed_sizes(tensor);
  if (sizes.size() != 3) throw RequestError("the head ", quote(tensor->name), " is not of rank 3: ", *tensor->shape());
  const int64_t axis = packed.classes_first ? 1 : 2, channels = sizes[axis], count = sizes[3 - axis];
  const int64_t first_class = packed.has_objectness ? 5 : 4;
  if (!packed.classes && channels > count) {
    throw RequestError("the head ", quote(tensor->name), " of shape ", *tensor->shape(), " would have ", channels,
                       " channels for only ", count, " boxes. Is it of another family? If not, give \"classes\"");
  }

  // A model that segments has one more output: a prototype mask for each coefficient of a box.
  const Values maps = outputs_of_rank(build.graph(), 4);
  Value* prototypes = maps.size() == 1 ? maps[0] : nullptr;
  const int64_t coefficients = prototypes ? fixed_sizes(prototypes)[1] : 0;
  const int64_t end = packed.classes ? first_class + *packed.classes
                                     : end_of_scores(tensor, axis, first_class).value_or(channels - coefficients);
  if (end <= first_class || end > channels) {
    throw RequestError("the head ", quote(tensor->name), " of shape ", *tensor->shape(), " has ", channels,
                       " channels, too few for its box and its classes");
  }

  Value* numbers = build.cast(tensor, DType::Float32);
  const auto part = [&](int64_t from, int64_t to) {
    Value* slice = build.narrow(numbers, axis, from, to);
    return packed.classes_first ? build.transpose(slice, {0, 2, 1}) : slice;
  };
  Value* boxes = part(0, 4);
  if (!packed.strides.empty() && !decodes_boxes(tensor)) boxes = decode(build, boxes, packed.strides);
  Head head{.boxes = build.reshape(boxes, {sizes[0], count, 1, 4}), .scores = part(first_class, end)};
  if (packed.has_objectness) head.objectness = part(4, 5);
  if (end < channels) {
    const bool segments = channels - end == coefficients;
    if (!segments && channels - end == 1) {
      throw RequestError("the head ", quote(tensor->name), " has one channel after its classes, as for the angle of ",
                         "oriented boxes, and NMS compares upright boxes only");
    }
    head.extras.push_back({segments ? "mask_coefficients" : "keypoints", part(end, channels)});
    if (segments) head.kept.push_back({"mask_prototypes", prototypes});
  }
  return head;
}

}  // namespace onnxcut::nms
