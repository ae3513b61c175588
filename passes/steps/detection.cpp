#include <algorithm>

#include "analysis/walks.h"
#include "batch/isolate.h"
#include "ir/roles.h"
#include "nms/detections.h"
#include "nms/family.h"
#include "nms/metadata.h"
#include "onnxcut/base/remedy.h"
#include "steps/steps.h"
#include "steps/support/tail.h"

namespace onnxcut {
namespace {

using namespace nms;

// Each list is in the order of its enumeration.
const std::vector<std::string> box_formats{"xyxy", "yxyx", "xywh", "cxcywh"};
const std::vector<std::string> packings{"box_classes", "box_objectness_classes", "box_score_label"};
const std::vector<std::string> score_layouts{"auto", "boxes_classes", "classes_boxes", "boxes"};
const std::vector<std::string> activations{"none", "sigmoid", "softmax"};
const std::vector<std::string> output_layouts{"separate", "ultralytics", "efficientnms", "mmdeploy", "pinto"};

template <class Enum>
Enum choice(const Arguments& arguments, std::string_view key, const std::vector<std::string>& names) {
  return static_cast<Enum>(std::ranges::find(names, arguments.text(key)) - names.begin());
}

Parameter layout_parameter() {
  return {
      .name = "layout", .description = "Which outputs there are.", .fallback = "separate", .choices = output_layouts};
}

std::vector<std::string> family_choices() {
  std::vector<std::string> names{"auto"};
  for (const Family& family : families()) names.push_back(family.name);
  return names;
}

/// A constant, or the input of that name, which is added where the model has none.
Value* threshold(const Datum& argument, Builder& build) {
  if (const std::optional<double> number = argument.number()) return build.scalar(DType::Float32, *number);
  const std::string& name = *argument.as<std::string>();
  for (Value* input : build.graph().inputs()) {
    if (input->name != name) continue;
    if (element_count(fixed_sizes(input)) != 1) throw RequestError("the threshold ", quote(name), " is not one number");
    return build.reshape(build.cast(input, DType::Float32), {1});
  }
  Value* input = build.graph().add_input(name, {DType::Float32, Shape{1}, {}});
  input->facts.type = input->declared;
  return input;
}

void check_threshold(const Arguments& arguments, std::string_view key) {
  if (!arguments.has(key)) return;
  const std::string* name = arguments.datum(key).as<std::string>();
  // "0,5" and "50%" are mistyped numbers, not names.
  const bool is_name = name && !name->empty() && name->find_first_of("0123456789.,+-") != 0;
  if (!is_name && !arguments.datum(key).number()) {
    throw InputError("\"", key, "\" must be a number such as 0.5, or the name of an input");
  }
}

void check_nms(const Arguments& arguments) {
  check_threshold(arguments, "score_threshold");
  check_threshold(arguments, "iou_threshold");
  const auto number = [&](std::string_view key) {
    return arguments.has(key) ? arguments.datum(key).number().value_or(0) : 0;
  };
  if (number("iou_threshold") < 0 || number("iou_threshold") > 1)
    throw InputError("\"iou_threshold\" must be from 0 to 1");
  if (arguments.flag("plugin") && number("score_threshold") < 0) {
    throw InputError("EfficientNMS_TRT takes no negative \"score_threshold\"");
  }
  if (arguments.has("packing") && arguments.has("family")) throw InputError("a \"family\" has its own \"packing\"");
  const bool packed = arguments.has("packing") || arguments.has("family");
  if (packed == arguments.has("boxes") || packed == arguments.has("scores") ||
      (packed && arguments.has("objectness"))) {
    throw InputError(R"(give either "boxes" and "scores", or the "packing" or "family" of one tensor that holds both)");
  }
  for (const char* key : {"head", "classes", "strides"}) {
    if (!packed && arguments.has(key)) throw InputError("\"", key, R"(" goes with "packing" or "family")");
  }
  if (packed && arguments.text("score_layout") == "boxes") {
    throw InputError("a packed head's \"score_layout\" is \"boxes_classes\" or \"classes_boxes\"");
  }
  if (std::ranges::any_of(arguments.integers("strides"), [](int64_t stride) { return stride < 1 || stride > 65536; })) {
    throw InputError("\"strides\" must be from 1 to 65536");
  }
}

Value* packed_head(const Arguments& arguments, const StepContext& context) {
  return find_packed_head(context.model().graph(), arguments.has("head") ? context.tensor("head") : nullptr);
}

/// Fills in what a family stands for, unless it is given.
Arguments with_family(Arguments arguments, StepContext& context) {
  const Family* family = find_family(arguments.text("family"));
  bool channels_first = family && family->channels_first;
  if (!family) {
    const Identification found = identify_family(context.model(), packed_head(arguments, context));
    family = found.family;
    channels_first = found.channels_first;
    context.note(cat("The head is ", family->description, '.'));
  }
  record_family(context.model(), *family);
  if (family->packing == Packing::BoxScoreLabel) {
    for (const char* key : {"iou_threshold", "class_agnostic", "classes"}) {
      if (arguments.has(key)) context.note(cat(quote(key), " has no effect, since this head needs no NMS."));
    }
  }
  const auto fill = [&arguments](std::string_view key, const Datum& value) {
    if (!arguments.has(key)) arguments.replace(key, value);
  };
  fill("packing", packings.at(static_cast<size_t>(family->packing)));
  fill("strides", Datum::list_of(family->strides));
  fill("score_threshold", family->score_threshold);
  fill("iou_threshold", family->iou_threshold);
  fill("class_agnostic", family->class_agnostic);
  if (arguments.text("score_layout") == "auto" && channels_first) arguments.replace("score_layout", "classes_boxes");
  return arguments;
}

/// Heads that predict boxes give their centres and sizes, and those that give detections their corners.
BoxFormat box_format(const Arguments& arguments, const Head& head) {
  if (arguments.has("box_format")) return choice<BoxFormat>(arguments, "box_format", box_formats);
  return head.angles || (arguments.has("family") && !head.labels) ? BoxFormat::Cxcywh : BoxFormat::Xyxy;
}

Head find_head(const Arguments& arguments, const StepContext& context, Builder& build) {
  const auto layout = choice<ScoreLayout>(arguments, "score_layout", score_layouts);
  const Values gathered = context.tensors("gather"), kept = context.tensors("keep");
  Head head;
  if (arguments.has("packing")) {
    const auto packing = choice<Packing>(arguments, "packing", packings);
    // Exported so, even the head's inner tensors hold corners.
    if (packing != Packing::BoxScoreLabel && box_format(arguments, head) == BoxFormat::Cxcywh &&
        head_metadata(build.model()).is_end_to_end) {
      throw Remediable<RequestError>(
          "the model's metadata says that it was exported end to end, so it gives detections and needs no NMS; the "
          "recipe yolo takes such YOLOs",
          "To fix shapes that depend on the data", remedy::MakeStatic{});
    }
    head = unpack(build, {.tensor = packed_head(arguments, context),
                          .packing = packing,
                          .classes_first = layout == ScoreLayout::ClassesBoxes,
                          .classes = arguments.optional_integer("classes"),
                          .strides = arguments.integers("strides")});
  } else {
    head = head_of(build, context.tensor("boxes"), context.tensor("scores"), layout, arguments.has("background_class"));
  }
  if (arguments.has("objectness"))
    head.objectness = one_for_each_box(build, head, context.tensor("objectness"), "objectness");
  if (arguments.has("angles")) head.angles = one_for_each_box(build, head, context.tensor("angles"), "the angles");
  for (Value* tensor : gathered) add_extra(build, head, tensor->name, tensor);
  for (Value* tensor : kept) head.kept.push_back({tensor->name, tensor});
  return head;
}

void add_nms(const Arguments& given, StepContext& context) {
  Builder build(context.model());
  if (build.opset() < 11)
    throw Remediable<RequestError>(cat("NMS needs opset 11, and the model has ", build.opset()), "Convert it first",
                                   remedy::ConvertOpset{11});
  const Arguments arguments = given.has("family") ? with_family(given, context) : given;
  const Head head = find_head(arguments, context, build);
  const auto given_or = [&](std::string_view key, double fallback) {
    return threshold(arguments.has(key) ? arguments.datum(key) : fallback, build);
  };
  const NmsOptions options{.box_format = box_format(arguments, head),
                           .activation = choice<Activation>(arguments, "activation", activations),
                           .background_class = arguments.optional_integer("background_class"),
                           .class_agnostic = arguments.flag("class_agnostic"),
                           .best_class_only = arguments.flag("best_class_only"),
                           .score_threshold = given_or("score_threshold", 0.25),
                           .iou_threshold = given_or("iou_threshold", 0.45),
                           .max_candidates = arguments.optional_integer("max_candidates"),
                           .max_detections = arguments.integer("max_detections")};
  const Detections found =
      (arguments.flag("plugin") && !head.labels ? detect_with_plugin : detect)(build, head, options);
  const auto layout = choice<OutputLayout>(arguments, "layout", output_layouts);
  if (layout == OutputLayout::Ultralytics) describe_for_ultralytics(build.model(), head);
  std::vector<NamedValue> outputs = lay_out(build, found, layout, head.has_batch_axis);
  outputs.insert(outputs.end(), head.kept.begin(), head.kept.end());
  if (found.overflow) outputs.push_back({"overflow", found.overflow, {RoleKind::Overflow}});
  if (head.labels) {
    context.note(cat("It keeps up to ", options.max_detections, " of the head's ", size_of(head.scores, 1),
                     " detections, by their scores."));
  } else {
    context.note(cat("NMS keeps up to ", options.max_detections, " detections from ", size_of(head.scores, 1),
                     head.angles ? " oriented" : "", " boxes and ", size_of(head.scores, 2), " classes."));
  }
  for (std::string& note : set_outputs(build.graph(), outputs)) context.note(std::move(note));
  if (found.overflow) {
    context.note(cat(quote(build.graph().ports().back().name), " is true where so many boxes pass the threshold that ",
                     "some detections may be missing; 'max_candidates' sets that limit."));
  }
  if (layout != OutputLayout::Ultralytics && head_metadata(build.model()).is_yolo())
    context.note("Ultralytics' predict cannot read these outputs; the 'layout' ultralytics gives those that it can.");
  if (layout == OutputLayout::Ultralytics && batch::current_image_number(build.graph()))
    context.note("Ultralytics' predict takes a symbolic batch for a free image size; give it imgsz and rect=False.");
}

void run_nms(const Arguments& arguments, StepContext& context) {
  batch::edit_for_each_image(context.model(), [&] { add_nms(arguments, context); });
  hand_on_tail_operators(context);
}

Step nms_step() {
  return {
      .name = "nms",
      .summary = "End the model with non-maximum suppression of static shape",
      .details = "Whatever followed the named tensors is dropped. [nms.md](nms.md) has the shapes and the layouts.",
      .parameters =
          {{.name = "boxes", .kind = Kind::Tensor, .description = "The boxes, shared by the classes or one for each."},
           {.name = "scores", .kind = Kind::Tensor, .description = "A score for each box and class."},
           {.name = "objectness", .kind = Kind::Tensor, .description = "A factor on all scores of a box."},
           {.name = "angles", .kind = Kind::Tensor, .description = "Makes the boxes oriented ones; in radians."},
           {.name = "packing",
            .description = "In place of those: the order of the channels of one tensor that holds them all. With a "
                           "score and a label, its rows are detections, which are only filtered by their scores.",
            .choices = packings},
           {.name = "family",
            .description = "In place of that: a family of YOLOs, which also has its own defaults for the format of "
                           "the boxes, the thresholds and `class_agnostic`.",
            .choices = family_choices()},
           {.name = "head", .kind = Kind::Tensor, .description = "That tensor; by default, the only output of rank 3."},
           {.name = "classes",
            .kind = Kind::Integer,
            .description = "How many of its channels are classes; by default, derived from the graph and the metadata.",
            .minimum = 1,
            .maximum = 1e9},
           {.name = "strides",
            .kind = Kind::Integers,
            .description = "Decodes its boxes from grids of these strides, unless the model already does."},
           {.name = "box_format",
            .description = "What a box's four numbers are; xyxy unless given, or cxcywh for oriented boxes.",
            .choices = box_formats},
           {.name = "score_layout",
            .description = "The axes of the scores, or of a packed head, after the batch.",
            .fallback = "auto",
            .choices = score_layouts},
           {.name = "activation",
            .description = "Turns logits into scores. With either, objectness gets a sigmoid.",
            .fallback = "none",
            .choices = activations},
           {.name = "background_class", .kind = Kind::Integer, .description = "Never detected; -1 is the last class."},
           {.name = "class_agnostic",
            .kind = Kind::Flag,
            .description = "Boxes of different classes suppress each other too; false unless given."},
           {.name = "best_class_only",
            .kind = Kind::Flag,
            .description = "A box competes with its best class only.",
            .fallback = false},
           {.name = "score_threshold",
            .kind = Kind::Any,
            .description = "A detection scores above this: a number, 0.25 unless given, or the name of an input to "
                           "read or add."},
           {.name = "iou_threshold",
            .kind = Kind::Any,
            .description = "A box is suppressed above this overlap: a number, 0.45 unless given, or such a name."},
           {.name = "max_candidates",
            .kind = Kind::Integer,
            .description = "Only this many of an image's best scores go into NMS; all unless given, but for "
                           "oriented boxes.",
            .minimum = 1,
            .limits_capacity = true},
           {.name = "max_detections",
            .kind = Kind::Integer,
            .description = "The rows of the results, for each image.",
            .fallback = 100,
            .minimum = 1,
            .maximum = 100000,
            .limits_capacity = true},
           {.name = "gather", .kind = Kind::Tensors, .description = "Further tensors with a row for each box."},
           {.name = "keep", .kind = Kind::Tensors, .description = "Tensors that are outputs as they are."},
           layout_parameter(),
           {.name = "plugin",
            .kind = Kind::Flag,
            .description = "Uses TensorRT's EfficientNMS_TRT in place of standard operators.",
            .fallback = false}},
      .example = R"({"step": "nms", "boxes": "boxes", "scores": "scores", "iou_threshold": 0.5})",
      .run = run_nms,
      .check = check_nms};
}

/// "'boxes' from '2694'", for each output that is made of others than its namesake.
std::vector<std::string> origins_of_outputs(const Graph& graph, const Values& old_outputs,
                                            const std::vector<std::string>& old_names) {
  const auto makes_old_output = [&old_outputs](const Node& node) {
    return std::ranges::find_first_of(node.outputs(), old_outputs) != node.outputs().end();
  };
  std::vector<std::string> origins;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const ValueSet reached = upstream_of({graph.outputs()[i]}, makes_old_output);
    std::vector<std::string> sources;
    for (size_t old = 0; old < old_outputs.size(); ++old) {
      if (reached.contains(old_outputs[old])) sources.push_back(quote(old_names[old]));
    }
    const std::string name = quote(graph.ports()[i].name);
    if (!sources.empty() && sources != std::vector{name})
      origins.push_back(cat(name, " from ", join(sources, " and ")));
  }
  return origins;
}

void name_detections(const Arguments& arguments, StepContext& context) {
  Builder build(context.model());
  const Values old_outputs = build.graph().outputs();
  const std::vector<std::string> old_names = output_names(build.graph());
  const bool batch_axis = arguments.flag("batch_axis");
  const auto layout = choice<OutputLayout>(arguments, "layout", output_layouts);
  for (std::string& note : set_outputs(build.graph(), outputs_by_role(build, layout, batch_axis))) {
    context.note(std::move(note));
  }
  if (const auto origins = origins_of_outputs(build.graph(), old_outputs, old_names); !origins.empty())
    context.note(cat("Named the outputs by their roles: ", join(origins), '.'));
  if (batch_axis) add_batch_axis_to_images(build);
}

void run_name_detections(const Arguments& arguments, StepContext& context) {
  batch::edit_for_each_image(context.model(), [&] { name_detections(arguments, context); });
  hand_on_tail_operators(context);
}

Step name_detections_step() {
  return {
      .name = "name_detections",
      .summary = "Name a static detector's outputs by their roles",
      .details = "Roles are identified by type and shape, and a constant image size is dropped. See [nms.md](nms.md).",
      .parameters = {{.name = "batch_axis",
                      .kind = Kind::Flag,
                      .description = "Gives the outputs, and an image of rank 3, a leading batch axis.",
                      .fallback = false},
                     layout_parameter()},
      .example = R"({"step": "name_detections", "batch_axis": true})",
      .run = run_name_detections};
}

}  // namespace

Steps detection_steps() { return {nms_step(), name_detections_step()}; }

}  // namespace onnxcut
