#include "steps/support/coordinates.h"

#include <algorithm>

#include "ir/roles.h"
#include "nms/metadata.h"
#include "onnxcut/base/remedy.h"

namespace onnxcut {
namespace {

class Finder {
 public:
  Finder(const Model& model, const Canvas& canvas, const NamedOutputs& named)
      : graph_(model.graph()), metadata_(nms::head_metadata(model)), canvas_(canvas), named_(named) {}

  SpatialOutputs run() && {
    std::vector<size_t> unknown;
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      if (!take_named(i) && !take_known(i) && is_float(graph_.outputs()[i]->dtype())) unknown.push_back(i);
    }
    if (found_.coordinates.empty() && found_.maps.empty()) ask_for_boxes(unknown);
    for (const size_t i : unknown) {
      // Such as what the step `nms` was told to gather, or keypoints that have been renamed.
      const bool may_be_keypoints = graph_.outputs()[i]->rank() > 1 && (size(i, -1) % 2 == 0 || size(i, -1) % 3 == 0);
      if (!may_be_keypoints || named_.keypoints || !named_.boxes.empty()) continue;
      throw Remediable<RequestError>(cat("it is not known whether ", describe(i), " holds coordinates"),
                                     {{"If it holds keypoints", remedy::SetParameter{"keypoint_outputs", name(i)}},
                                      {"If it covers the image", remedy::SetParameter{"mask_outputs", name(i)}},
                                      {"If neither", remedy::SetParameter{"keypoint_outputs", "[]"}}});
    }
    return std::move(found_);
  }

 private:
  const std::string& name(size_t i) const { return graph_.ports()[i].name; }
  std::string describe(size_t i) const {
    return cat("the output ", quote(name(i)), ", ", graph_.outputs()[i]->facts.type, ',');
  }

  /// Along an axis that is counted from the end; 0 where it is not fixed.
  int64_t size(size_t i, int64_t axis) const {
    const Value* output = graph_.outputs()[i];
    return output->rank() >= -axis ? output->shape()->at(*output->rank() + axis).constant().value_or(0) : 0;
  }

  /// Those of several images end in a number.
  bool is_called(size_t i, std::string_view wanted) const {
    const std::string_view rest = std::string_view(name(i)).substr(std::min(wanted.size(), name(i).size()));
    return name(i).starts_with(wanted) && rest.find_first_not_of("_0123456789") == std::string_view::npos;
  }

  bool take_named(size_t i) {
    if (std::ranges::count(named_.boxes, i) > 0) {
      add(i, named_.box_format == "cxcywh" ? "xywh" : named_.box_format);
    } else if (named_.keypoints && std::ranges::count(*named_.keypoints, i) > 0) {
      add(i, keypoint_columns(i, size(i, -1)));
    } else if (std::ranges::count(named_.masks, i) > 0) {
      add_map(i, -2);
    } else {
      return false;
    }
    return true;
  }

  bool take_known(size_t i) {
    const RoleKind role = graph_.ports()[i].role.kind;
    const std::optional<int64_t> rank = graph_.outputs()[i]->rank();
    const bool is_exported_table = metadata_.is_yolo() && metadata_.is_end_to_end && i == 0 && rank == 3;
    if (role == RoleKind::Boxes) {
      add(i, size(i, -1) == 5 ? "xywh" : "xyxy");
    } else if (role == RoleKind::Detections || (role == RoleKind::None && is_exported_table)) {
      add(i, table_columns(i));
    } else if (is_called(i, "keypoints") && !named_.keypoints) {
      add(i, keypoint_columns(i, size(i, -1)));
    } else if (rank == 4 && (is_called(i, "mask_prototypes") || metadata_.task == "segment")) {
      add_map(i, canvas_.has_channels_first || has_proportions_of_canvas(i, -2) ? -2 : -3);
    } else if (is_called(i, "masks") && size(i, -2) == canvas_.height && size(i, -1) == canvas_.width) {
      add_map(i, -2);
    } else if (is_called(i, "masks") || is_called(i, "keypoint_heatmaps")) {
      found_.has_masks_in_boxes = true;
    } else {
      return role != RoleKind::None || is_called(i, "mask_coefficients") || is_called(i, "keypoint_scores");
    }
    return true;
  }

  bool has_proportions_of_canvas(size_t i, int64_t height_axis) const {
    return size(i, height_axis) * canvas_.width == size(i, height_axis + 1) * canvas_.height;
  }

  /// The layouts of the step `nms` differ in their ranks, and in whether the labels are an output of their own.
  std::string table_columns(size_t i) const {
    const int64_t width = size(i, -1);
    if (graph_.outputs()[i]->rank() == 2) return "...xyxy";
    if (find_output(graph_, RoleKind::Labels)) return width == 6 ? "xywh" : "xyxy";
    if (metadata_.task == "obb") return "xywh";
    if (metadata_.task == "pose") {
      const int64_t stated = metadata_.keypoints * metadata_.keypoint_size;
      return "xyxy.." + keypoint_columns(i, stated > 0 ? std::min(stated, width - 6) : width - 6);
    }
    if (width == 6 || !metadata_.task.empty()) return "xyxy";
    throw Remediable<RequestError>(
        cat(describe(i), " has further columns, and it is not known whether they hold coordinates"),
        {{"To keep them apart", remedy::SetParameter{"layout", "separate"}},
         {"If they hold none", remedy::SetParameter{"box_outputs", name(i)}}});
  }

  std::string keypoint_columns(size_t i, int64_t width) const {
    const std::optional<int64_t> each =
        named_.keypoint_size ? named_.keypoint_size : nms::keypoint_size(metadata_, width);
    if (!each || width < *each || width % *each != 0) {
      throw Remediable<RequestError>(cat(describe(i), " does not show how many numbers each keypoint has"),
                                     "Give 2 for x and y, or 3 with a score",
                                     remedy::SetParameter{"keypoint_size", "N"});
    }
    std::string columns;
    while (std::ssize(columns) < width) columns += "xy" + std::string(*each - 2, '.');
    return columns;
  }

  /// `columns` are the first ones. A box that has a size is not clipped, since it may be oriented.
  void add(size_t i, std::string columns) {
    if (size(i, -1) < std::ssize(columns))
      throw RequestError(describe(i), " has no ", columns.size(), " numbers along its last axis");
    columns.resize(size(i, -1), '.');
    found_.coordinates.push_back({i, columns, columns.find('w') == std::string::npos});
  }

  void add_map(size_t i, int64_t height_axis) {
    if (size(i, height_axis) == 0 || size(i, height_axis + 1) == 0)
      throw RequestError(describe(i), " has no fixed height and width");
    found_.maps.push_back({i, *graph_.outputs()[i]->rank() + height_axis});
  }

  [[noreturn]] void ask_for_boxes(const std::vector<size_t>& unknown) const {
    const auto likely = std::ranges::find_if(unknown, [this](size_t i) { return size(i, -1) == 4; });
    throw Remediable<RequestError>(
        "no output is known to hold boxes; the recipes for detectors, such as yolo and detectron2, mark them",
        {{"To name them, if they are in pixels",
          remedy::SetParameter{"box_outputs", likely == unknown.end() ? "NAME" : name(*likely)}},
         {"To leave the outputs as they are", remedy::SetParameter{"map_back", "false"}}});
  }

  const Graph& graph_;
  nms::HeadMetadata metadata_;
  const Canvas& canvas_;
  const NamedOutputs& named_;
  SpatialOutputs found_;
};

}  // namespace

SpatialOutputs find_spatial_outputs(const Model& model, const Canvas& canvas, const NamedOutputs& named) {
  return Finder(model, canvas, named).run();
}

}  // namespace onnxcut
