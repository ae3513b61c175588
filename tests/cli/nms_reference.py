"""NMS written as plainly as it can be, to judge the `nms` step and the recipes by."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Detection:
    row: int
    label: int
    score: float
    box: np.ndarray


def corners(boxes: np.ndarray, box_format: str) -> np.ndarray:
    a, b, c, d = np.moveaxis(boxes, -1, 0)
    parts = {
        "xyxy": (a, b, c, d),
        "yxyx": (b, a, d, c),
        "xywh": (a, b, a + c, b + d),
        "cxcywh": (a - c / 2, b - d / 2, a + c / 2, b + d / 2),
    }
    return np.stack(parts[box_format], -1)


def iou(a: np.ndarray, b: np.ndarray) -> np.float32:
    lows = [np.minimum(box[:2], box[2:]) for box in (a, b)]
    highs = [np.maximum(box[:2], box[2:]) for box in (a, b)]
    shared = (np.minimum(*highs) - np.maximum(*lows)).clip(0).prod()
    union = (highs[0] - lows[0]).prod() + (highs[1] - lows[1]).prod() - shared
    return np.float32(shared / union if shared > 0 else 0)


def detect(
    boxes: np.ndarray,
    scores: np.ndarray,
    score_threshold: float = 0.25,
    iou_threshold: float = 0.45,
    max_detections: int = 100,
    max_candidates: int | None = None,
    background_class: int | None = None,
    best_class_only: bool = False,
    class_agnostic: bool = False,
) -> list[Detection]:
    """For one image: corners [n, 4] or [n, classes, 4], and scores [n, classes]."""
    classes = scores.shape[1]
    labels = [label for label in range(classes) if background_class not in (label, label - classes)]
    candidates = [
        Detection(row, label, scores[row, label], boxes[row] if boxes.ndim == 2 else boxes[row, label])
        for row in range(len(scores))
        for label in ([labels[scores[row, labels].argmax()]] if best_class_only else labels)
        if scores[row, label] > np.float32(score_threshold)
    ]
    kept: list[Detection] = []
    for candidate in sorted(candidates, key=lambda found: -found.score)[:max_candidates]:
        rivals = (other for other in kept if class_agnostic or other.label == candidate.label)
        if len(kept) < max_detections and not any(
            iou(other.box, candidate.box) > np.float32(iou_threshold) for other in rivals
        ):
            kept.append(candidate)
    return kept


def detect_yolov8(head: np.ndarray, classes: int, score_threshold: float = 0.25) -> list[Detection]:
    """What the recipe does by default, for one image's [4 + classes + more, n]."""
    boxes = corners(head[:4].T, "cxcywh")
    return detect(boxes, head[4 : 4 + classes].T, score_threshold, 0.7, 300, best_class_only=True)


def probiou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """1 - the Hellinger distance of oriented boxes [..., 5] as normal distributions."""

    def covariance(box):
        cos, sin = np.cos(box[..., 4]), np.sin(box[..., 4])
        axes = np.stack([np.stack([cos, -sin], -1), np.stack([sin, cos], -1)], -2) * box[..., None, 2:4]
        return axes @ np.swapaxes(axes, -1, -2) / 12

    a, b, det = a.astype(float), b.astype(float), np.linalg.det
    mean, apart = (covariance(a) + covariance(b)) / 2, (a - b)[..., :2]
    offset = np.einsum("...i,...ij,...j", apart, np.linalg.inv(mean), apart)
    distance = offset / 8 + np.log(det(mean) / np.sqrt(det(covariance(a)) * det(covariance(b)))) / 2
    return 1 - np.sqrt(1 - np.exp(-distance.clip(0)))


def detect_oriented(
    head: np.ndarray, iou_threshold: float = 0.7, class_agnostic: bool = False, best_class_only: bool = True
) -> list[Detection]:
    """Fast NMS without limits, for one image's [4 + classes + 1, n]."""
    boxes, scores = head[[0, 1, 2, 3, -1]].T, head[4:-1].T
    is_candidate = (scores > 0.25) & ((np.arange(scores.shape[1]) == scores.argmax(1)[:, None]) | (not best_class_only))
    pairs = sorted(zip(*np.nonzero(is_candidate), strict=True), key=lambda pair: -scores[pair])
    rows, labels = np.array(pairs, int).reshape(-1, 2).T
    overlaps = probiou(boxes[rows, None], boxes[None, rows]) > iou_threshold
    is_dropped = np.triu(overlaps & ((labels[:, None] == labels) | class_agnostic), 1).any(0)
    return [
        Detection(*pair, scores[pair], boxes[pair[0]]) for pair, no in zip(pairs, is_dropped, strict=True) if not no
    ]


def oriented_head(rng: np.random.Generator, cells: int, classes: int, objects: int, each: int) -> np.ndarray:
    """[4 + classes + 1, cells], in which `each` cells see each object a little differently. No two scores are equal."""
    boxes = rng.uniform([0, 0, 4, 4, -0.8], [1024, 1024, 200, 60, 2.4], (cells, 5))
    scores = rng.uniform(0, 0.2, (cells, classes))
    seeing = rng.permutation(cells)[: objects * each].reshape(objects, each)
    for rows, best in zip(
        seeing, rng.permutation(np.linspace(0.26, 0.99, seeing.size)).reshape(seeing.shape), strict=True
    ):
        box = boxes[rows[0]]
        boxes[rows] = box + rng.normal(0, 0.08, (each, 5)) * [box[3], box[3], box[2], box[3], 1]
        scores[rows, (rng.integers(classes) + (rng.random(each) < 0.1)) % classes] = best
    return np.hstack([boxes[:, :4], scores, boxes[:, 4:]]).T.astype(np.float32)
