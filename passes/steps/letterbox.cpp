#include <algorithm>

#include "analysis/walks.h"
#include "base/messages.h"
#include "edit/interface/interface.h"
#include "nms/metadata.h"
#include "onnxcut/base/remedy.h"
#include "recipe/validate.h"
#include "steps/steps.h"
#include "steps/support/coordinates.h"
#include "steps/support/ports.h"
#include "steps/support/shape_reader.h"

namespace onnxcut {
namespace {

/// The height and the width of the caller's images.
Shape image_size(const Arguments& arguments) {
  const Datum& written = arguments.datum("image_size");
  const bool is_any = written == Datum("any") || as_flag(written) == true;
  const Shape size = in_place("'image_size'", [&] { return ShapeReader().shape(is_any ? "height,width" : written); });
  if (size.size() != 2 || size[0] == 0 || size[1] == 0)
    throw InputError("'image_size' is a height and a width, such as 720,1280, or any");
  return size;
}

void check_letterbox(const Arguments& arguments) {
  image_size(arguments);
  if (const int64_t white = arguments.optional_integer("white").value_or(1); white != 1 && white != 255)
    throw InputError("'white' is 1 or 255; the step 'preprocess' does any other scaling");
}

Value* image_input(const Arguments& arguments, const Model& model) {
  Values inputs = arguments.has("input") ? inputs_named(model, {arguments.text("input")}) : required_inputs(model);
  if (inputs.size() > 1) std::erase_if(inputs, [](const Value* input) { return input->rank() < 3; });
  if (inputs.size() == 1) return inputs[0];
  throw Remediable<RequestError>(cat("the model has ", inputs.size(), " inputs that may be the image"), "Name it",
                                 remedy::SetParameter{"input", "NAME"});
}

/// What turns the caller's pixels into those that the model takes.
Preprocessing pixel_conversion(const Arguments& arguments, const Model& model, const Canvas& canvas) {
  const std::optional<nms::ImageConvention> known =
      is_preprocessed(model) ? std::nullopt : nms::image_convention(model);
  const bool takes_floats = is_float(canvas.input->dtype());
  if (!takes_floats && canvas.input->dtype() != DType::UInt8)
    throw RequestError(quote(canvas.input->name), " is ", canvas.input->dtype(), ", and not a float or uint8");
  std::optional<int64_t> white = arguments.optional_integer("white");
  if (!white && !takes_floats) white = 255;
  if (!white && known) white = known->white;
  if (!white) {
    throw Remediable<RequestError>(
        cat("it is not known whether ", quote(canvas.input->name), " takes pixels from 0 to 1 or from 0 to 255"),
        {{"To 1, as torchvision's models do", remedy::SetParameter{"white", "1"}},
         {"To 255, as Detectron2's do", remedy::SetParameter{"white", "255"}}});
  }
  if (arguments.has("channels") && !known) {
    throw RequestError("the order in which the model takes its channels is not known, so leave 'channels' out; the ",
                       "step 'preprocess' can reverse it");
  }
  const bool gives_bgr = arguments.has("channels") && arguments.text("channels") == "bgr";
  return {.scale = {static_cast<double>(*white) / 255},
          .reverse_channels = known && canvas.channels == 3 && gives_bgr != known->is_bgr,
          .axis = canvas.has_channels_first ? -3 : -1};
}

SpatialOutputs spatial_outputs(const Arguments& arguments, const Model& model, const Canvas& canvas) {
  if (!arguments.flag("map_back")) return {};
  const auto places = [&](std::string_view key) { return outputs_named(model, arguments.texts(key)); };
  NamedOutputs named{.boxes = places("box_outputs"),
                     .masks = places("mask_outputs"),
                     .box_format = arguments.text("box_format"),
                     .keypoint_size = arguments.optional_integer("keypoint_size")};
  if (arguments.has("keypoint_outputs")) named.keypoints = places("keypoint_outputs");
  return find_spatial_outputs(model, canvas, named);
}

template <class Output>
std::string names_of_outputs(const Model& model, const std::vector<Output>& outputs) {
  std::vector<std::string> names;
  names.reserve(outputs.size());
  for (const Output& each : outputs) names.push_back(model.graph().ports()[each.output].name);
  return quote_some(names);
}

void run_letterbox(const Arguments& arguments, StepContext& context) {
  Model& model = context.model();
  if (model.opset() < 11) {
    throw Remediable<RequestError>(cat("letterboxing needs opset 11, and the model has ", model.opset()),
                                   "Convert it first", remedy::ConvertOpset{11});
  }
  const Canvas canvas = Canvas::of(image_input(arguments, model));
  const SpatialOutputs outputs = spatial_outputs(arguments, model, canvas);
  Preprocessing pixels = pixel_conversion(arguments, model, canvas);
  pixels.fold = !context.rewrite_options().exact;

  const std::optional<nms::ImageConvention> known = nms::image_convention(model);
  std::string order = "the model's order of channels";
  if (known && !is_preprocessed(model)) order = known->is_bgr != pixels.reverse_channels ? "BGR" : "RGB";
  const Shape size = image_size(arguments);
  Letterboxing how{size[0],     size[1], !known || known->is_centered, arguments.number("fill"), outputs.coordinates,
                   outputs.maps};
  if (arguments.has("placement")) how.is_centered = arguments.text("placement") == "center";
  const bool clips = arguments.has("clip") ? arguments.flag("clip") : how.is_centered && !outputs.has_masks_in_boxes;
  for (Coordinates& each : how.coordinates) each.is_clipped &= clips;

  if (pixels.scale[0] != 1 || pixels.reverse_channels) preprocess(model, canvas.input, pixels);
  const Value* input = letterbox(model, canvas, how);
  context.note(cat(quote(input->name), " takes ", printable(to_string(input->declared)),
                   canvas.channels == 3 ? " in " + order : "", " now, and letterboxes it into the ",
                   how.is_centered ? "centre" : "top left", " of ", canvas.height, " x ", canvas.width,
                   pixels.scale[0] == 1 ? "." : ", divided by 255."));
  if (!how.coordinates.empty())
    context.note(cat("In the image's own coordinates: ", names_of_outputs(model, how.coordinates), '.'));
  if (!how.maps.empty()) context.note(cat("Cropped to cover the image: ", names_of_outputs(model, how.maps), '.'));
}

Parameter outputs_parameter(std::string name, std::string description) {
  return {.name = std::move(name), .kind = Kind::Texts, .description = std::move(description)};
}

}  // namespace

Step letterbox_step() {
  return {
      .name = "letterbox",
      .summary = "Take a uint8 image of a given size or any, and give boxes and keypoints in its coordinates",
      .details = "It comes after the steps that make the detections. See [letterbox.md](letterbox.md).",
      .parameters =
          {{.name = "image_size",
            .kind = Kind::Any,
            .description = "The height and the width of the images that callers give, or `any`.",
            .fallback = "any"},
           {.name = "input", .description = "The image; by default the only input that can be one."},
           {.name = "white",
            .kind = Kind::Integer,
            .description = "What the model takes for a pixel of 255: 1 or 255. By default, what its family does."},
           {.name = "channels",
            .description = "The order that callers give; by default rgb, or the model's own where that is not known.",
            .choices = {"rgb", "bgr"}},
           {.name = "placement",
            .description = "As Ultralytics or as YOLOX; by default `center`, but for a YOLOX.",
            .choices = {"center", "top_left"}},
           {.name = "fill",
            .kind = Kind::Number,
            .description = "The grey of the border.",
            .fallback = 114,
            .minimum = 0,
            .maximum = 255},
           {.name = "map_back",
            .kind = Kind::Flag,
            .description = "False leaves all outputs as they are.",
            .fallback = true},
           {.name = "clip",
            .kind = Kind::Flag,
            .description = "Keeps corners and keypoints inside the image; by default with `center`, unless there are "
                           "masks that cover their boxes."},
           outputs_parameter("box_outputs", "Outputs without a role whose last axis starts with a box, in pixels."),
           {.name = "box_format",
            .description = "What the four numbers of those boxes are.",
            .fallback = "xyxy",
            .choices = {"xyxy", "yxyx", "xywh", "cxcywh"}},
           outputs_parameter("keypoint_outputs", "Outputs whose last axis holds keypoints; by default `keypoints`."),
           {.name = "keypoint_size",
            .kind = Kind::Integer,
            .description = "The numbers of each keypoint, of which x and y come first; derived where it can be.",
            .minimum = 2,
            .maximum = 16},
           outputs_parameter("mask_outputs", "Further outputs whose last two axes cover the network's input.")},
      .example = R"({"step": "letterbox", "image_size": [720, 1280], "white": 255, "map_back": false})",
      .run = run_letterbox,
      .check = check_letterbox};
}

}  // namespace onnxcut
