#include "nms/metadata.h"

#include <algorithm>
#include <sstream>

#include "analysis/walks.h"
#include "onnxcut/base/text.h"

namespace onnxcut::nms {
namespace {

constexpr std::string_view family_key = "onnxcut.family";

std::string value_of(const Model& model, std::string_view key) {
  const auto found = std::ranges::find(model.metadata, key, &std::pair<std::string, std::string>::first);
  return found == model.metadata.end() ? "" : found->second;
}

/// The length of a flat list or dict, whose strings may hold commas.
std::optional<int64_t> length_of(std::string_view literal) {
  if (literal.size() <= 2 || (literal.front() != '[' && literal.front() != '{')) return std::nullopt;
  int64_t length = 1;
  char open_quote = 0;
  for (size_t i = 0; i < literal.size(); ++i) {
    const char letter = literal[i];
    if (open_quote == 0) {
      if (letter == ',') ++length;
      if (letter == '\'' || letter == '"') open_quote = letter;
    } else if (letter == '\\') {
      ++i;
    } else if (letter == open_quote) {
      open_quote = 0;
    }
  }
  return length;
}

/// 17 and 3 for "[17, 3]"; zeros for anything else.
std::pair<int64_t, int64_t> pair_of(const std::string& literal) {
  std::istringstream text(literal);
  char punctuation = 0;
  int32_t first = 0, second = 0;
  if (!(text >> punctuation >> first >> punctuation >> second) || first < 1 || second < 1) return {};
  return {first, second};
}

void set_value(Model& model, std::string_view key, std::string value) {
  const auto found = std::ranges::find(model.metadata, key, &std::pair<std::string, std::string>::first);
  if (found == model.metadata.end()) {
    model.metadata.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

/// Changes one of the exporter's arguments, where it was given so.
void replace_argument(Model& model, std::string_view old, std::string_view fresh) {
  std::string arguments = value_of(model, "args");
  if (const size_t at = arguments.find(old); at != std::string::npos)
    set_value(model, "args", arguments.replace(at, old.size(), fresh));
}

/// For a model of another exporter, or one that has lost its metadata.
void describe_task(Model& model, const Head& head) {
  const auto extra = [&head](std::string_view name) {
    const auto found = std::ranges::find(head.extras, name, &NamedValue::name);
    return found == head.extras.end() ? nullptr : found->value;
  };
  const HeadMetadata metadata = head_metadata(model);
  std::string task = extra("mask_coefficients") ? "segment" : "detect";
  if (const Value* keypoints = extra("keypoints")) {
    task = "pose";
    const int64_t channels = size_of(keypoints, -1);
    if (const std::optional<int64_t> size = keypoint_size(metadata, channels))
      set_value(model, "kpt_shape", cat('[', channels / *size, ", ", *size, ']'));
  }
  set_value(model, "task", head.angles ? "obb" : task);
  if (metadata.classes || head.labels) return;
  std::vector<std::string> names;
  for (const int64_t label : iota(size_of(head.scores, 2))) names.push_back(cat(label, ": 'class", label, '\''));
  set_value(model, "names", cat('{', join(names), '}'));
}

}  // namespace

bool HeadMetadata::is_yolo() const {
  return !is_detr && (task == "detect" || task == "segment" || task == "pose" || task == "obb");
}

HeadMetadata head_metadata(const Model& model) {
  const auto [keypoints, keypoint_size] = pair_of(value_of(model, "kpt_shape"));
  const bool is_detr = value_of(model, "head") == "RTDETRDecoder";
  return {.task = value_of(model, "task"),
          .classes = length_of(value_of(model, "names")),
          .keypoints = keypoints,
          .keypoint_size = keypoint_size,
          .is_end_to_end = is_detr || value_of(model, "end2end") == "True" ||
                           value_of(model, "args").find("'nms': True") != std::string::npos,
          .is_detr = is_detr};
}

std::optional<int64_t> keypoint_size(const HeadMetadata& metadata, int64_t channels) {
  if (metadata.keypoint_size > 1 && metadata.keypoints * metadata.keypoint_size == channels)
    return metadata.keypoint_size;
  if ((channels % 2 == 0) == (channels % 3 == 0)) return std::nullopt;
  return channels % 2 == 0 ? 2 : 3;
}

void record_family(Model& model, const Family& family) {
  if (value_of(model, family_key).empty()) set_value(model, family_key, family.name);
}

std::optional<ImageConvention> image_convention(const Model& model) {
  if (const Family* family = find_family(value_of(model, family_key))) return family->image;
  if (value_of(model, "author") == "Ultralytics" && head_metadata(model).is_yolo()) return ImageConvention{};
  return std::nullopt;
}

void describe_for_ultralytics(Model& model, const Head& head) {
  if (value_of(model, "task").empty()) {
    if (image_convention(model) != ImageConvention{} && !head.angles) return;
    describe_task(model, head);
  }
  set_value(model, "end2end", "True");
  // Releases from before "end2end" look only here.
  replace_argument(model, "'nms': False", "'nms': True");

  // The sizes may have been fixed or changed since the export.
  const Values inputs = required_inputs(model);
  const std::optional<Ints> image = inputs.empty() ? std::nullopt : inputs[0]->sizes();
  if (!image || image->size() != 4 || (*image)[1] > (*image)[3]) return;
  set_value(model, "batch", cat((*image)[0]));
  set_value(model, "imgsz", cat('[', (*image)[2], ", ", (*image)[3], ']'));
  if (value_of(model, "args").empty()) set_value(model, "args", "{'dynamic': False}");
  replace_argument(model, "'dynamic': True", "'dynamic': False");
}

}  // namespace onnxcut::nms
