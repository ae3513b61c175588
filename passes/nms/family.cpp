#include "nms/family.h"

#include <algorithm>

#include "analysis/look_through.h"
#include "ir/roles.h"
#include "nms/channels.h"
#include "nms/metadata.h"
#include "onnxcut/base/remedy.h"

namespace onnxcut::nms {
namespace {

/// What the channels along one axis of a head say of its family.
class Evidence {
 public:
  Evidence(const Regions& regions, Value* head, int64_t axis) : regions_(regions), head_(head), axis_(axis) {}

  /// Empty where they fit no family.
  std::string_view family() const {
    using enum Term;
    const int64_t channels = size_of(head_, axis_);
    if (channels < 5) return {};
    const Formula first = formula(0), third = formula(2);
    const bool is_score = is_probability(source(4));
    // Ultralytics predicts the distances from a cell to a box's sides, and may rotate the box about the cell.
    const bool is_upright =
        first.starts_with({Sum}) && third.starts_with({Difference}) && adds_grid(regions_, first.origin);
    const bool is_oriented =
        first.starts_with({Grid, Difference}) && third.starts_with({Sum}) && rotates_boxes(regions_, first.origin);
    if (is_score && (is_upright || is_oriented)) return "yolov8";
    if (channels < 6) return {};

    const bool is_selected = look_through(source(4), Through::Movement)->producer_if(Op::TopK) &&
                             is_integer(look_through(source(5), Through::Movement)->dtype());
    if (is_selected && (is_oriented || has_corners())) return "end_to_end";
    if (!is_score || !is_probability(source(5))) return {};
    if (first.starts_with({Grid, Sigmoid}) && third.starts_with({Square, Sigmoid})) return "yolov5";
    // YOLOX has one layer for objectness and another for the classes.
    const bool is_raw = first.starts_with({Layer}) && third.starts_with({Layer});
    const bool is_decoded = first.starts_with({Grid, Layer}) && third.starts_with({Exp, Layer});
    const Formula fifth = formula(4), sixth = formula(5);
    const bool has_objectness =
        fifth.starts_with({Sigmoid, Layer}) && sixth.starts_with({Sigmoid, Layer}) && fifth.origin != sixth.origin;
    return (is_raw || is_decoded) && has_objectness ? "yolox" : "";
  }

  /// Whether the third channel is a place, as the first is, and no size.
  bool has_corners() const { return size_of(head_, axis_) > 4 && is_place(formula(0)) && is_place(formula(2)); }

 private:
  Value* source(int64_t channel) const { return source_of_channel(head_, axis_, channel); }
  Formula formula(int64_t channel) const { return formula_of_channel(regions_, head_, axis_, channel); }

  static bool is_place(const Formula& formula) { return formula.starts_with({Term::Grid}); }

  const Regions& regions_;
  Value* head_;
  int64_t axis_;
};

}  // namespace

const std::vector<Family>& families() {
  static const std::vector<Family> all{
      {.name = "yolov5", .description = "that of YOLOv5 or YOLOv7", .packing = Packing::BoxObjectnessClasses},
      {.name = "yolov8",
       .description = "that of YOLOv8 and YOLO11, or YOLO26's raw one",
       .packing = Packing::BoxClasses,
       .channels_first = true,
       .iou_threshold = 0.7},
      {.name = "yolox",
       .description = "that of YOLOX",
       .packing = Packing::BoxObjectnessClasses,
       .strides = {8, 16, 32},
       .score_threshold = 0.3,
       .class_agnostic = true,
       .image = {.white = 255, .is_bgr = true, .is_centered = false}},
      {.name = "end_to_end",
       .description = "end to end, as those of YOLO26 and YOLOv10 are",
       .packing = Packing::BoxScoreLabel}};
  return all;
}

const Family* find_family(std::string_view name) {
  const auto found = std::ranges::find(families(), name, &Family::name);
  return found == families().end() ? nullptr : &*found;
}

Identification identify_family(const Model& model, Value* head) {
  if (find_output(model.graph(), RoleKind::Boxes) && head->is_output())
    throw RequestError("the model gives boxes, scores and labels already, and has no packed head");
  const HeadMetadata metadata = head_metadata(model);
  const Regions regions(model);
  const Evidence by_rows(regions, head, 1), by_columns(regions, head, 2);
  if (const Family* family = find_family(by_rows.family())) return {family, true};
  if (const Family* family = find_family(by_columns.family())) return {family, false};
  if (metadata.is_yolo() && metadata.is_end_to_end) return {find_family("end_to_end"), false};
  if (metadata.is_yolo() && !by_rows.has_corners()) return {find_family("yolov8"), true};

  std::vector<std::string> names;
  for (const Family& family : families()) names.push_back(family.name);
  throw Remediable<RequestError>(
      cat("neither the graph nor the metadata shows the head ", quote(head->name), " of shape ", *head->shape(),
          " to be that of a known family of YOLOs"),
      {{cat("If it is laid out as one of theirs, name it (", join(names), ')'), remedy::SetParameter{"family", "NAME"}},
       {"For the step 'nms', which takes any boxes and scores, this finds their names", remedy::Inspect{}}});
}

}  // namespace onnxcut::nms
