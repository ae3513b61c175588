// TensorRT's plugins. Those for NMS pad their results to a number of rows that an attribute gives.
#include "ir/plugins.h"

#include "infer/inference.h"

namespace onnxcut {
namespace {

/// Exporters declare classes as they like, and TensorRT converts an output to its declared type.
void set_class_type(Inference& in, size_t index, DType own) {
  const Value* classes = in.node.output(index);
  const DType declared = classes ? classes->declared.dtype : DType::Undefined;
  in.result(index).dtype = declared == DType::Undefined ? own : declared;
}

Dim batch_of(const Inference& in) {
  const Shape& boxes = in.shape(0);
  in.require(boxes.size() == 3 || boxes.size() == 4, "its boxes have the shape ", boxes);
  return boxes[0];
}

int64_t rows_in(const Inference& in, std::string_view attribute) {
  const int64_t rows = in.node.get_int(attribute);
  if (rows <= 0) throw Inference::Unknown();
  return rows;
}

/// Each image's count, boxes, scores and classes.
void separate_detections(Inference& in, std::string_view rows_attribute, DType classes) {
  in.result(0).dtype = DType::Int32;
  in.result(1).dtype = in.result(2).dtype = in.input(0).dtype();
  set_class_type(in, 3, classes);
  const Dim batch = batch_of(in);
  in.result(0).shape = plugin_of(in.node.op()) == Plugin::BatchedNms ? Shape{batch} : Shape{batch, 1};
  const int64_t rows = rows_in(in, rows_attribute);
  in.result(1).shape = Shape{batch, rows, 4};
  in.result(2).shape = in.result(3).shape = Shape{batch, rows};
}

void efficient_nms(Inference& in) { separate_detections(in, "max_output_boxes", DType::Int32); }

void batched_nms(Inference& in) { separate_detections(in, "keepTopK", in.input(0).dtype()); }

/// Boxes with their scores, classes, and perhaps the boxes' indices.
void mmdeploy_nms(Inference& in) {
  in.result(0).dtype = in.input(0).dtype();
  for (size_t i = 1; i < in.results.size(); ++i) set_class_type(in, i, DType::Int32);
  const Shape rows{batch_of(in), rows_in(in, "keep_topk")};
  for (Facts& result : in.results) result.type.shape = rows;
  in.result(0).shape = Shape{rows[0], rows[1], 5};
}

void mmcv_roi_align(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  const Shape &features = in.shape(0), &boxes = in.shape(1);
  in.require(features.size() == 4 && boxes.size() == 2, "its inputs have the shapes ", features, " and ", boxes);
  in.result().shape = Shape{boxes[0], features[1], in.node.get_int("output_height"), in.node.get_int("output_width")};
}

template <InferenceFunction infer>
void as_published(Inference& in) {
  if (has_published_operands(in.node)) infer(in);
}

}  // namespace

void attach_plugin_inference() {
  attach_inference(operators_of({Plugin::EfficientNms}), as_published<efficient_nms>);
  attach_inference(operators_of({Plugin::BatchedNms, Plugin::BatchedNmsDynamic}), as_published<batched_nms>);
  attach_inference(operators_of({Plugin::MmdeployNms}), as_published<mmdeploy_nms>);
  attach_inference(operators_of({Plugin::MmcvRoiAlign}), as_published<mmcv_roi_align>);
}

}  // namespace onnxcut
