"""What TensorRT's and OpenMMLab's plugins compute, step by step in NumPy, to judge their lowerings by."""

import math

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from support import parse, run

F = np.float32


def ordered(boxes):
    return np.concatenate([np.minimum(boxes[..., :2], boxes[..., 2:]), np.maximum(boxes[..., :2], boxes[..., 2:])], -1)


def overlaps(box, others, end_pixel=0):
    """With `end_pixel`, boxes that lie apart share one pixel, as in BatchedNMS_TRT."""
    low, high = np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])
    sides = np.where((high < low).any(1, keepdims=True), F(0), high - low) + F(end_pixel)
    shared = sides.prod(1)
    areas = [(each[..., 2:] - each[..., :2] + F(end_pixel)).prod(-1) for each in (box, others)]
    with np.errstate(all="ignore"):
        return np.where((sides > 0).all(1), shared / (areas[0] + areas[1] - shared), F(0))


def efficient_nms(boxes, scores, anchors=None, *, score_threshold, iou_threshold, max_output_boxes, **options):
    batch, count, classes = scores.shape[:3]
    boxes, dtype = boxes.reshape(batch, count, -1, 4).astype(F), boxes.dtype
    has_centers, takes_logits = options.get("box_coding", 0), options.get("score_activation", 0)
    if anchors is not None and has_centers:
        center, size = anchors[:, :, None, :2], anchors[:, :, None, 2:]
        boxes = np.concatenate([boxes[..., :2] * size + center, size * np.exp(boxes[..., 2:])], -1)
    elif anchors is not None:
        boxes = ordered(boxes) + ordered(anchors[:, :, None])
    if has_centers:
        boxes = np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)
    boxes = np.broadcast_to(boxes, (batch, count, classes, 4)).reshape(batch, -1, 4)
    labels, lowest = np.tile(np.arange(classes), count), F(score_threshold)
    if takes_logits:
        lowest = np.log(lowest / (1 - lowest)) if lowest > 0 else F(-32768)

    rows = (batch, max_output_boxes)
    found = [np.zeros((batch, 1), "i"), np.zeros((*rows, 4), dtype), np.zeros(rows, dtype), np.zeros(rows, "i")]
    for image, keys in enumerate(scores.reshape(batch, -1)):
        left = np.flatnonzero((keys >= lowest.astype(dtype)) & (labels != options.get("background_class", -1)))
        left = left[np.argsort(-keys[left], kind="stable")][:5000]
        for row in range(max_output_boxes):
            if not len(left):
                break
            best, left = left[0], left[1:]
            score = 1 / (1 + np.exp(-keys[best])) if takes_logits else keys[best]
            found[0][image] += 1
            found[1][image, row], found[2][image, row], found[3][image, row] = boxes[image, best], score, labels[best]
            is_rival = (labels[left] == labels[best]) | bool(options.get("class_agnostic", 0))
            is_close = overlaps(ordered(boxes[image, best]), ordered(boxes[image, left])) >= F(iou_threshold)
            left = left[~(is_rival & is_close)]
    return found


def nms_by_class(boxes, compared, scores, background, top_k, rows, score_threshold, iou_threshold, clips, end_pixel):
    """Boxes, scores, classes and indices."""
    batch, count, classes = scores.shape[:3]
    shape = (batch, rows)
    found = [np.zeros((*shape, 4), boxes.dtype), np.zeros(shape, boxes.dtype), np.full(shape, -1), np.full(shape, -1)]
    for image in range(batch):
        kept = []
        for label in set(range(classes)) - {background}:
            keys, own = scores[image, :, label].ravel().astype(F), label % boxes.shape[2]
            left = np.flatnonzero(keys > F(score_threshold))
            left = left[np.argsort(-keys[left], kind="stable")][:top_k]
            while len(left):
                best, left = left[0], left[1:]
                kept.append((boxes[image, best, own], keys[best], label, own * count + best))
                listed = compared[image, :, own].astype(F)
                left = left[~(overlaps(listed[best], listed[left], end_pixel) > F(iou_threshold))]
        for row, detection in enumerate(sorted(kept, key=lambda each: (-each[1], each[2]))[:rows]):
            for output, value in zip(found, detection, strict=True):
                output[image, row] = value
    return [found[0].clip(0, 1) if clips else found[0], *found[1:]]


def batched_nms_dynamic(boxes, scores, **options):
    settings = [options[key] for key in ("backgroundLabelId", "topK", "keepTopK", "scoreThreshold", "iouThreshold")]
    settings += [options.get("clipBoxes", 1), not options["isNormalized"]]
    boxes, scores, classes, _ = nms_by_class(boxes, ordered(boxes), scores, *settings)
    return [(classes >= 0).sum(1, "i", keepdims=True), boxes, scores, classes.astype(boxes.dtype)]


def batched_nms(boxes, scores, **options):
    count, *others = batched_nms_dynamic(boxes, scores, **options)
    return [count.ravel(), *others]


def mmdeploy_nms(boxes, scores, **options):
    settings = [options["background_label_id"], options["topk"] if options["topk"] > 0 else None]
    settings += [options[key] for key in ("keep_topk", "score_threshold", "iou_threshold", "clip_boxes")]
    boxes, scores, classes, indices = nms_by_class(boxes, boxes, scores, *settings, end_pixel=0)
    found = [np.concatenate([boxes, scores[..., None]], -1), classes.astype("i"), indices.astype("i")]
    return found if options.get("return_index") else found[:2]


def sample(planes, y, x):
    height, width = planes.shape[1:]
    if not (-1 <= y <= height and -1 <= x <= width):
        return np.zeros(len(planes))
    down = np.maximum(0, 1 - np.abs(np.arange(height) - np.clip(y, 0, height - 1)))
    across = np.maximum(0, 1 - np.abs(np.arange(width) - np.clip(x, 0, width - 1)))
    return planes @ across @ down


def mmcv_roi_align(features, rois, *, output_height, output_width, spatial_scale, sampling_ratio, mode, aligned):
    bins = np.array([output_height, output_width])
    pooled = np.zeros((len(rois), features.shape[1], *bins), features.dtype)
    for row, (image, *box) in enumerate(rois.astype(float)):
        end, start = (np.array(box)[::-1] * spatial_scale - (0.5 if aligned else 0)).reshape(2, 2)
        side = (end - start if aligned else np.maximum(end - start, 1)) / bins
        counts = [sampling_ratio if sampling_ratio > 0 else math.ceil(each) for each in side]
        for place in np.ndindex(*bins):
            points = [start + (place + (np.array(step) + 0.5) / counts) * side for step in np.ndindex(*counts)]
            if samples := [sample(features[int(image)], *point) for point in points]:
                pooled[row, :, place[0], place[1]] = (np.max if mode == "max" else np.mean)(samples, 0)
    return [pooled]


PLUGINS = {
    "EfficientNMS_TRT": efficient_nms,
    "BatchedNMS_TRT": batched_nms,
    "BatchedNMSDynamic_TRT": batched_nms_dynamic,
    "TRTBatchedNMS": mmdeploy_nms,
    "MMCVRoiAlign": mmcv_roi_align,
}


def plugins_in(model):
    return [node for node in model.graph.node if node.op_type in PLUGINS]


def parse_with_plugins(text, opset=17, **weights):
    """As `parse`, and imports the domains of its nodes."""
    model = parse(text, opset, **weights)
    for domain in sorted({node.domain for node in model.graph.node} - {""}):
        model.opset_import.add(domain=domain, version=1)
    return model


def run_with_plugins(model, feeds):
    """As `run`; a model with plugins goes through ONNX's reference evaluator."""
    if not plugins_in(model):
        return run(model, feeds)

    def compute(self, *inputs, **options):
        return tuple(PLUGINS[self.onnx_node.op_type](*inputs, **options))

    kinds = {(node.op_type, node.domain) for node in plugins_in(model)}
    operators = [type(name, (OpRun,), {"op_domain": domain, "_run": compute}) for name, domain in kinds]
    evaluator = ReferenceEvaluator(model, new_ops=operators)
    return dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))
