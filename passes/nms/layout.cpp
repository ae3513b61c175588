#include <set>

#include "batch/isolate.h"
#include "ir/roles.h"
#include "nms/detections.h"
#include "onnxcut/base/error.h"

namespace onnxcut::nms {
namespace {

/// float32 [batch, K, columns] from parts of shape [batch, K, ...].
Value* table_of(Builder& build, Values parts) {
  for (Value*& part : parts) {
    part = build.reshape(build.cast(part, DType::Float32), {size_of(part, 0), size_of(part, 1), -1});
  }
  return build.concat(parts, 2);
}

/// The image's number in each row that is a detection.
Value* image_numbers(Builder& build, const Detections& found) {
  const int64_t images = size_of(found.scores, 0), rows = size_of(found.scores, 1);
  Value* number = batch::current_image_number(build.graph());
  if (images == 1 && !number) return build.filled(DType::Float32, {1, rows}, 0);
  if (!number) number = build.constant(Tensor::of({images, 1}, iota(images)));
  Value* count = build.reshape(build.cast(found.count, DType::Int64), {images, 1});
  Value* valid = build.cast(build.op(Op::Less, {build.range(rows), count}), DType::Float32);
  return build.op(Op::Mul, {valid, build.cast(number, DType::Float32)});
}

}  // namespace

std::vector<NamedValue> lay_out(Builder& build, const Detections& found, OutputLayout layout, bool batch_axis,
                                uint32_t count_id) {
  const OutputRole boxes{RoleKind::Boxes}, scores{RoleKind::Scores}, labels{RoleKind::Labels};
  const OutputRole packed{RoleKind::Detections}, count{RoleKind::Count, count_id};
  const bool is_oriented = size_of(found.boxes, 2) == 5;
  std::vector<NamedValue> outputs;
  switch (layout) {
    case OutputLayout::Separate:
      outputs = {{"boxes", found.boxes, boxes},
                 {"scores", found.scores, scores},
                 {"labels", build.cast(found.labels, DType::Int64), labels}};
      break;
    case OutputLayout::Ultralytics: {
      Values parts{columns(build, found.boxes, 0, 4), found.scores, found.labels};
      for (const NamedValue& extra : found.extras) parts.push_back(extra.value);
      if (is_oriented) parts.push_back(columns(build, found.boxes, 4, 5));
      return {{"output0", table_of(build, parts), packed}};
    }
    case OutputLayout::EfficientNms:
      outputs = {{"num_dets", build.reshape(found.count, {-1, 1}), count},
                 {"det_boxes", found.boxes, boxes},
                 {"det_scores", found.scores, scores},
                 {"det_classes", build.cast(found.labels, DType::Int32), labels}};
      break;
    case OutputLayout::MmDeploy:
      outputs = {{"dets", table_of(build, {found.boxes, found.scores}), packed},
                 {"labels", build.cast(found.labels, DType::Int64), labels}};
      break;
    case OutputLayout::Pinto: {
      if (is_oriented) throw RequestError("the layout pinto has no column for the angle of oriented boxes");
      Value* table = table_of(build, {image_numbers(build, found), found.labels, found.scores, found.boxes});
      outputs = {{"batchno_classid_score_x1y1x2y2", build.reshape(table, {-1, 7}), packed}};
      break;
    }
  }
  outputs.insert(outputs.end(), found.extras.begin(), found.extras.end());
  const bool drops_batch_axis = layout == OutputLayout::Separate && !batch_axis;
  const bool has_count = layout == OutputLayout::Separate || layout == OutputLayout::EfficientNms;
  for (NamedValue& output : outputs) {
    if (drops_batch_axis) output.value = build.squeeze(output.value, {0});
    if (has_count && output.role != count) output.role.padding = {{drops_batch_axis ? 0 : 1, count.count_id}};
  }
  if (layout == OutputLayout::Separate) outputs.insert(outputs.begin() + 3, {"num_detections", found.count, count});
  return outputs;
}

std::vector<std::string> set_outputs(Graph& graph, const std::vector<NamedValue>& outputs) {
  graph.clear_outputs();
  for (const auto& [name, value, role] : outputs) graph.add_output(value, {name, value->facts.type, {}, role});
  graph.remove_dead_code();
  Values inputs = graph.inputs();
  std::erase_if(inputs, [](const Value* input) { return input->uses().empty(); });
  graph.set_inputs(inputs);

  std::set<std::string> taken;
  for (const Value* input : inputs) taken.insert(input->name);
  std::vector<std::string> notes;
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::string& name = graph.port(i).name;
    const Value* value = outputs[i].value;
    if (value->is_input() && value->name == name) continue;
    for (int suffix = 1; !taken.insert(name).second; ++suffix) name = cat(outputs[i].name, '_', suffix);
    if (name != outputs[i].name)
      notes.push_back(cat(quote(outputs[i].name), " is taken, so that output is ", quote(name)));
  }
  return notes;
}

}  // namespace onnxcut::nms
