#include <algorithm>

#include "analysis/regions.h"
#include "nms/channels.h"
#include "nms/head.h"
#include "nms/metadata.h"
#include "onnxcut/base/remedy.h"

namespace onnxcut::nms {
namespace {

Values outputs_of_rank(const Graph& graph, int64_t rank) {
  Values found;
  std::ranges::copy_if(graph.outputs(), std::back_inserter(found), [&](Value* v) { return v->rank() == rank; });
  return found;
}

std::string describe_head(const Value* head) {
  return cat("the head ", quote(head->name), " of shape ", *head->shape());
}

template <class... Parts>
[[noreturn]] void refuse(const Value* head, const Parts&... reason) {
  throw RequestError(describe_head(head), ' ', reason...);
}

template <class... Parts>
[[noreturn]] void ask_for_classes(const Value* head, const Parts&... reason) {
  throw Remediable<RequestError>(cat(describe_head(head), ' ', reason...),
                                 "Is it of another family? If not, give its number of classes",
                                 remedy::SetParameter{"classes", "N"});
}

bool is_made_by(const Value* value, std::initializer_list<Op> ops) {
  return value->producer() && value->producer()->is(ops);
}

bool is_selection(const Value* value) { return is_made_by(value, {Op::TopK, Op::NonMaxSuppression}); }

int64_t first_class_of(Packing packing) { return packing == Packing::BoxClasses ? 4 : 5; }

/// Reads from the graph and the metadata what the channels of a packed head are.
class HeadReader {
 public:
  HeadReader(const Model& model, Value* head, int64_t axis, const PackedHead& packed)
      : model_(model),
        regions_(model),
        head_(head),
        axis_(axis),
        channels_(size_of(head, axis)),
        first_class_(first_class_of(packed.packing)),
        packed_(packed),
        metadata_(head_metadata(model)) {
    if (channels_ <= first_class_) refuse(head_, "has too few channels for a box and its classes");
  }

  /// Throws RequestError where the head is not one that NMS is to follow.
  void require_raw_head() const {
    if (is_detr() || std::ranges::any_of(regions_.back_to_layers({head_}), is_selection)) {
      throw Remediable<RequestError>(describe_head(head_) +
                                         " holds detections that the model has already selected, so it needs no NMS" +
                                         (is_detr() ? "" : "; the recipe yolo takes such heads"),
                                     "To fix shapes that depend on the data", remedy::MakeStatic{});
    }
  }

  /// Throws RequestError where the head's rows are not detections, with boxes in pixels.
  void require_detections() const {
    if (is_detr()) refuse(head_, "is a DETR's, whose boxes are fractions of the image");
    if (std::ranges::none_of(upstream({head_}), is_selection))
      refuse(head_, "holds no detections, since no TopK or NMS has selected its rows");
  }

  /// Throws RequestError where they cannot be derived.
  int64_t classes() const {
    if (channels_ > size_of(head_, 3 - axis_)) {
      ask_for_classes(head_, "would have more channels than boxes");
    }
    require_packing();
    const std::optional<int64_t> counted = count_scores(), named = metadata_.classes;
    if (counted && named && counted != named) {
      ask_for_classes(head_, "has scores for ", *counted, " classes, but the model's metadata names ", *named);
    }
    if (counted) return *counted;
    const int64_t rest = channels_ - first_class_ - named.value_or(0);
    const int64_t expected = metadata_.task == "obb" ? 1 : metadata_.keypoints * metadata_.keypoint_size;
    if (named && (rest == expected || rest == 0 || prototypes_for(rest))) return *named;
    ask_for_classes(head_, "does not show which of its channels are classes: no Sigmoid makes channel ", first_class_,
                    ", and no metadata accounts for all channels");
  }

  /// A model that segments has one more output: a prototype mask for each coefficient of a box.
  Value* prototypes_for(int64_t coefficients) const {
    Values maps = outputs_of_rank(model_.graph(), 4);
    std::erase_if(maps, [&](const Value* map) {
      return map->shape()->at(1) != coefficients && map->shape()->at(3) != coefficients;
    });
    return maps.size() == 1 ? maps[0] : nullptr;
  }

  bool are_mask_coefficients(int64_t count) const { return prototypes_for(count) || metadata_.task == "segment"; }

  /// Whether the `count` channels after the classes are an angle. One channel is too few for a keypoint.
  bool is_angle(int64_t count) const {
    const bool fits = count == 1 && !are_mask_coefficients(count);
    if (metadata_.task == "obb" && !fits)
      refuse(head_, "has ", count, " channels after its classes, but oriented boxes have one, for the angle");
    const bool is_upright = packed_.packing == Packing::BoxObjectnessClasses || metadata_.is_yolo() ||
                            (has_decoded_boxes() && !rotates_boxes(regions_, head_));
    if (fits && is_upright && metadata_.task != "obb") {
      refuse(head_, "has one channel after its classes, but its boxes do not seem to be oriented; give the step nms ",
             R"(its "boxes" and "scores", and that channel as "angles" or to "gather")");
    }
    return fits;
  }

  bool has_decoded_boxes() const { return adds_grid(regions_, head_); }

 private:
  /// DETR picks its queries before its last layers, and gives boxes as fractions of the image.
  bool is_detr() const {
    return metadata_.is_detr || (is_probability(source(0)) && std::ranges::any_of(upstream({head_}), is_selection));
  }

  /// The results of the last layers that `tensor` is computed from.
  Values layers_before(Value* tensor) const {
    Values layers = regions_.back_to_layers({tensor});
    std::erase_if(layers,
                  [this](const Value* value) { return !value->producer() || !regions_.is_layer(*value->producer()); });
    return layers;
  }

  Value* source(int64_t channel) const { return source_of_channel(head_, axis_, channel); }

  /// The run of channels that come from the same Sigmoid as the first class.
  std::optional<int64_t> count_scores() const {
    const Value* scores = source(first_class_);
    if (!is_probability(scores)) return std::nullopt;
    int64_t end = first_class_ + 1;
    while (end < channels_ && source(end) == scores) ++end;
    if (end < channels_ && is_probability(source(end))) {
      ask_for_classes(head_, "has further scores from channel ", end, " on, as classes that follow objectness are");
    }
    return end - first_class_;
  }

  /// The families' heads can have the same shape, but their layers differ.
  void require_packing() const {
    if (packed_.packing != Packing::BoxObjectnessClasses) return;
    Value* objectness = source(4);
    const Values box_layers = layers_before(source(0)), score_layers = layers_before(objectness);
    if (box_layers.empty() || score_layers.empty() || !is_probability(objectness)) return;
    const bool shares_layers = std::ranges::find_first_of(box_layers, score_layers) != box_layers.end();
    if (objectness == source(5) && !shares_layers) {
      ask_for_classes(head_, "seems to have no objectness: its channel 4 is made together with the classes, and apart ",
                      "from the box");
    }
    if (objectness != source(5) && packed_.strides.empty() && !has_decoded_boxes()) {
      refuse(head_, "has boxes that are not decoded yet, as YOLOX's are; use the recipe yolox, or give \"strides\"");
    }
  }

  const Model& model_;
  Regions regions_;
  Value* head_;
  int64_t axis_, channels_, first_class_;
  const PackedHead& packed_;
  HeadMetadata metadata_;
};

/// The image's height and width. Its channels are the shorter end of its last three axes.
std::pair<int64_t, int64_t> image_size(const Graph& graph) {
  for (const Value* input : graph.inputs()) {
    if (input->initializer() || input->rank() != 4) continue;
    const Ints s = fixed_sizes(input);
    return s[1] <= s[3] ? std::pair(s[2], s[3]) : std::pair(s[1], s[2]);
  }
  throw RequestError("the boxes need decoding, but no input of rank 4 gives the size of their grids");
}

/// centre = (xy + cell) * stride, size = exp(wh) * stride
Value* decode(Builder& build, Value* boxes, const Ints& strides) {
  const auto [height, width] = image_size(build.graph());
  const auto cells_in = [](int64_t length, int64_t stride) { return (length + stride - 1) / stride; };
  int64_t count = 0;
  for (const int64_t stride : strides) count += cells_in(height, stride) * cells_in(width, stride);
  if (count != size_of(boxes, 1)) {
    throw RequestError("the strides ", join(strides), " give ", count, " boxes on an image of ", height, " x ", width,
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

Value* find_packed_head(const Graph& graph, Value* named) {
  const Values heads = named ? Values{named} : outputs_of_rank(graph, 3);
  if (heads.size() != 1) {
    throw RequestError("the model has ", heads.size(), " outputs of rank 3, so its raw head is not known; name it ",
                       "with \"head\", or give \"boxes\" and \"scores\"");
  }
  if (fixed_sizes(heads[0]).size() != 3)
    throw RequestError("the head ", quote(heads[0]->name), " is not of rank 3: ", *heads[0]->shape());
  return heads[0];
}

Head unpack(Builder& build, const PackedHead& packed) {
  Value* tensor = packed.tensor;
  const Ints sizes = fixed_sizes(tensor);
  const int64_t axis = packed.classes_first ? 1 : 2, channels = sizes[axis], count = sizes[3 - axis];
  const HeadReader reader(build.model(), tensor, axis, packed);
  const bool is_selected = packed.packing == Packing::BoxScoreLabel;
  const int64_t first_class = first_class_of(packed.packing);
  int64_t end = first_class + 1;
  if (is_selected) {
    reader.require_detections();
  } else {
    reader.require_raw_head();
    end = first_class + (packed.classes ? *packed.classes : reader.classes());
  }
  if (end > channels) refuse(tensor, "has too few channels for a box and ", end - first_class, " classes");

  Value* numbers = build.cast(tensor, DType::Float32);
  const auto part = [&](int64_t from, int64_t to) {
    Value* slice = build.narrow(numbers, axis, from, to);
    return packed.classes_first ? build.transpose(slice, {0, 2, 1}) : slice;
  };
  Value* boxes = part(0, 4);
  if (!packed.strides.empty() && !reader.has_decoded_boxes()) boxes = decode(build, boxes, packed.strides);
  Head head{.boxes = build.reshape(boxes, {sizes[0], count, 1, 4}),
            .scores = is_selected ? part(4, 5) : part(first_class, end)};
  if (is_selected) head.labels = build.cast(build.reshape(part(5, 6), {sizes[0], count}), DType::Int64);
  if (packed.packing == Packing::BoxObjectnessClasses) head.objectness = part(4, 5);
  if (reader.is_angle(channels - end)) {
    head.angles = part(end, channels);
  } else if (end < channels) {
    const bool has_masks = reader.are_mask_coefficients(channels - end);
    head.extras.push_back({has_masks ? "mask_coefficients" : "keypoints", part(end, channels)});
    if (Value* prototypes = reader.prototypes_for(channels - end)) head.kept.push_back({"mask_prototypes", prototypes});
  }
  return head;
}

}  // namespace onnxcut::nms
