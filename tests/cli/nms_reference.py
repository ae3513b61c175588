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
