"""Small TensorFlow detectors with their post-processing, through tf2onnx. Each tail takes features, boxes and scores."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..runner import Maker
from .weights import BODY, CELLS, CLASSES, SIZE, STRIDE, WIDTH, kernel


def convolve(tf: Any, x: Any, weights: Any, stride: int = 1) -> Any:
    return tf.nn.conv2d(x, weights.transpose(2, 3, 1, 0), stride, "SAME")


def convert(tail: Callable[..., Any], path: Path, batch: int | None = 1, opset: int = 15) -> None:
    import tensorflow as tf
    import tf2onnx

    steps = (np.arange(SIZE // STRIDE, dtype=np.float32) + 0.5) * STRIDE / SIZE
    centres = np.stack(np.meshgrid(steps, steps, indexing="ij"), -1).reshape(-1, 2)

    def detect(x: Any) -> Any:
        for weights in BODY:
            x = tf.nn.relu(convolve(tf, x, weights, 2))
        scores = tf.sigmoid(tf.reshape(convolve(tf, x, kernel(WIDTH, CLASSES, 3, 4)), [-1, CELLS, CLASSES]) - 3)
        sides = tf.exp(tf.reshape(convolve(tf, x, kernel(WIDTH, 4, 4, 0.5)), [-1, CELLS, 4])) * 0.1
        return tail(tf, x, tf.concat([centres - sides[..., :2], centres + sides[..., 2:]], -1), scores)

    signature = [tf.TensorSpec([batch, SIZE, SIZE, 3], name="images")]
    tf2onnx.convert.from_function(tf.function(detect), signature, opset=opset, output_path=str(path))


def combined(tf: Any, _: Any, boxes: Any, scores: Any) -> Any:
    return tuple(tf.image.combined_non_max_suppression(boxes[:, :, None], scores, 10, 25, 0.5, 0.3, clip_boxes=False))


def padded(tf: Any, _: Any, boxes: Any, scores: Any) -> Any:
    """As in the Model Garden: the best candidates, then the tiled NMS on all images at once."""
    best, rows = tf.math.top_k(tf.reduce_max(scores, -1), 96)
    boxes = tf.gather(boxes, rows, batch_dims=1)
    options = {"pad_to_max_output_size": True, "sorted_input": True, "canonicalized_coordinates": True, "tile_size": 32}
    keep, count = tf.image.non_max_suppression_padded(boxes, best, 20, 0.45, 0.25, **options)
    return tf.gather(boxes, keep, batch_dims=1), tf.gather(best, keep, batch_dims=1), count


def mask_head(tf: Any, features: Any, boxes: Any, scores: Any) -> Any:
    """Crops from several images, partly outside them."""
    found = tf.where(tf.reduce_max(scores, -1) > 0.4)
    best = tf.gather_nd(tf.reduce_max(scores, -1), found)
    found = tf.gather(found, tf.math.top_k(best, tf.minimum(tf.size(best), 12)).indices)
    boxes = tf.gather_nd(boxes, found)
    crops = tf.image.crop_and_resize(features, boxes, tf.cast(found[:, 0], tf.int32), [6, 5], extrapolation_value=0.5)
    return boxes, tf.sigmoid(convolve(tf, crops, kernel(WIDTH, 1, 5)))[..., 0], found[:, 0]


def per_image(tf: Any, _: Any, boxes: Any, scores: Any) -> Any:
    """As in keras-retinanet: NMS for each class, the best of all classes, and padding with -1, under map_fn."""

    def detect(image: Any) -> Any:
        boxes, scores = image
        pairs = []
        for label in range(CLASSES):
            rows = tf.where(scores[:, label] > 0.3)[:, 0]
            keep = tf.image.non_max_suppression(tf.gather(boxes, rows), tf.gather(scores[:, label], rows), 20, 0.5)
            rows = tf.gather(rows, keep)
            pairs.append(tf.stack([rows, label * tf.ones_like(rows)], 1))
        found = tf.concat(pairs, 0)
        best, order = tf.math.top_k(tf.gather_nd(scores, found), tf.minimum(20, tf.shape(found)[0]))
        rows = tf.concat([tf.gather(boxes, tf.gather(found[:, 0], order)), best[:, None]], 1)
        return tf.pad(rows, [[0, tf.maximum(0, 20 - tf.shape(best)[0])], [0, 0]], constant_values=-1)

    return tf.map_fn(detect, (boxes, scores), fn_output_signature=tf.TensorSpec([20, 5]))


def soft_nms(tf: Any, _: Any, boxes: Any, scores: Any) -> Any:
    """Gaussian soft-NMS in a while loop, which keeps its own counter and writes into tensors of fixed size."""
    boxes, scores = boxes[0], tf.reduce_max(scores[0], -1)
    areas = tf.reduce_prod(boxes[:, 2:] - boxes[:, :2], 1)

    def step(count: Any, scores: Any, found: Any) -> Any:
        row = tf.argmax(scores)
        box = tf.gather(boxes, row)
        common = tf.reduce_prod(tf.nn.relu(tf.minimum(box[2:], boxes[:, 2:]) - tf.maximum(box[:2], boxes[:, :2])), 1)
        iou = common / (areas + tf.gather(areas, row) - common)
        found = tf.tensor_scatter_nd_update(found, [[count]], [tf.concat([box, [tf.gather(scores, row)]], 0)])
        return count + 1, scores * tf.exp(-2 * iou * iou) * (1 - tf.one_hot(row, CELLS)), found

    def should_continue(count: Any, scores: Any, _: Any) -> Any:
        return (count < 15) & (tf.reduce_max(scores) > 0.3)

    count, _, found = tf.while_loop(should_continue, step, (0, scores, tf.zeros([15, 5])))
    return found[:count]


MAKERS: dict[str, Maker] = {
    "exports/tf_combined_any_batch": partial(convert, combined, batch=None, opset=13),
    "exports/tf_map_fn_any_batch": partial(convert, per_image, batch=None),
    "exports/tf_mask_head": partial(convert, mask_head, batch=2, opset=17),
    "exports/tf_padded_tiles": partial(convert, padded, batch=2),
    "exports/tf_soft_nms": partial(convert, soft_nms),
}
