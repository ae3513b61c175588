"""Small detectors with their post-processing, from PyTorch's exporters and ONNX Runtime's tools. Pixels are in 0..1."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torchvision import ops

from .common import calibrate_heads, calibrate_norms, export, scene_images
from .runner import Maker
from .yolo import ultralytics

SIZE, STRIDE, CLASSES, WIDTH = 128, 8, 4, 16


def samples() -> Tensor:
    return scene_images((SIZE, SIZE), [12, 5, 2, 40]) / 255


class Detector(nn.Module):  # type: ignore[misc]
    """One level of anchor points. `tail` takes the model, the features, and the first image's boxes and scores."""

    def __init__(self, tail: Callable[..., tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.body = nn.Sequential(*(ops.Conv2dNormActivation(width, WIDTH, stride=2) for width in (3, WIDTH, WIDTH)))
        self.scores, self.sides = nn.Conv2d(WIDTH, CLASSES, 3, padding=1), nn.Conv2d(WIDTH, 4, 3, padding=1)
        self.mix, self.classify = nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.Linear(WIDTH, CLASSES)
        steps = (torch.arange(SIZE // STRIDE) + 0.5) * STRIDE
        self.register_buffer("centres", torch.cartesian_prod(steps, steps).flip(1))
        self.tail = tail
        calibrate_norms(self, lambda: self.dense(samples()))
        calibrate_heads({self.scores: (-4, 1.5), self.sides: (0, 0.3)}, lambda: self.dense(samples()))
        nn.init.normal_(self.classify.weight, std=3)

    def dense(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.body(images)
        sides = self.sides(features).flatten(2).transpose(1, 2).exp() * 12
        boxes = torch.cat([self.centres - sides[..., :2], self.centres + sides[..., 2:]], -1)
        return features, boxes, self.scores(features).flatten(2).transpose(1, 2).sigmoid()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features, boxes, scores = self.dense(images)
        return self.tail(self, features, boxes[0], scores[0])


def one_stage(_: Detector, features: Tensor, boxes: Tensor, scores: Tensor) -> tuple[Tensor, ...]:
    rows, labels = torch.where(scores > 0.25)
    boxes, scores = ops.clip_boxes_to_image(boxes[rows], (SIZE, SIZE)), scores[rows, labels]
    keep = ops.nms(boxes + labels[:, None] * 2.0 * SIZE, scores, 0.5)[:30]
    return boxes[keep], scores[keep], labels[keep]


def two_stage(model: Detector, features: Tensor, boxes: Tensor, scores: Tensor) -> tuple[Tensor, ...]:
    best = scores.amax(1)
    boxes, best = boxes[best > 0.1], best[best > 0.1]
    boxes = boxes[ops.nms(boxes, best, 0.7)[:40]]
    crops = ops.roi_align(features, torch.cat([torch.zeros_like(boxes[:, :1]), boxes], 1), 4, 1 / STRIDE, 2)
    crops = nn.functional.leaky_relu(model.mix(crops), 0.1) + crops
    crops = nn.functional.avg_pool2d(crops * crops.sigmoid(), 2)
    best, labels = model.classify(nn.functional.adaptive_avg_pool2d(crops, 1).flatten(1)).softmax(1).max(1)
    keep = ops.nms(boxes, best, 0.4)[:15]
    return torch.cat([boxes[keep], best[keep, None]], 1), labels[keep]


def overlaps(box: Tensor, boxes: Tensor) -> Tensor:
    common = (torch.min(box[:, 2:], boxes[:, 2:]) - torch.max(box[:, :2], boxes[:, :2])).clamp(min=0).prod(1)
    return common / ((box[:, 2:] - box[:, :2]).prod(1) + (boxes[:, 2:] - boxes[:, :2]).prod(1) - common)


def linear_soft_nms(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    keep, kept_scores = torch.zeros(0, dtype=torch.int64), torch.zeros(0)
    for _ in range(25):
        best, row = scores.topk(1)
        if bool(best[0] < 0.2):
            break
        keep, kept_scores = torch.cat([keep, row]), torch.cat([kept_scores, best])
        iou = overlaps(boxes[row], boxes)
        scores = torch.where(iou > 0.3, scores * (1 - iou), scores)
    return boxes[keep], kept_scores


def greedy_nms(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """As most tutorials write it: the list of candidates shrinks until it is empty."""
    order, keep = scores.topk(40)[1], torch.zeros(0, dtype=torch.int64)
    order = order[scores[order] > 0.25]
    while order.numel() > 0:
        keep, rest = torch.cat([keep, order[:1]]), order[1:]
        order = rest[overlaps(boxes[order[:1]], boxes[rest]) <= 0.5]
    return boxes[keep], scores[keep]


def scripted(loop: Callable[..., tuple[Tensor, Tensor]], path: Path) -> None:
    script = torch.jit.script(loop)
    model = Detector(lambda _, features, boxes, scores: script(boxes, scores.amax(1)))
    export(model, {"images": samples()[:1]}, ["boxes", "scores"], path)


def dynamo(tail: Callable[..., tuple[Tensor, ...]], path: Path) -> None:
    export(Detector(tail), {"images": samples()[:1]}, None, path, dynamo=True, opset_version=18)


def quantized(form: str, path: Path) -> None:
    from onnxruntime import quantization

    feeds = iter([{"images": image[None].numpy()} for image in samples()])
    export(Detector(two_stage), {"images": samples()[:1]}, ["detections", "labels"], path)
    reader = SimpleNamespace(get_next=partial(next, feeds, None))
    activations = quantization.QuantType.QUInt8
    quantization.quantize_static(
        path, path, reader, quantization.QuantFormat[form], per_channel=True, activation_type=activations
    )


def half(path: Path) -> None:
    from onnxruntime.transformers.onnx_model import OnnxModel

    export(Detector(two_stage), {"images": samples()[:1]}, ["detections", "labels"], path)
    model = OnnxModel(onnx.load(path))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(path))


class PostProcessed(nn.Module):  # type: ignore[misc]
    def __init__(self, model: nn.Module, processor: Any, threshold: float) -> None:
        super().__init__()
        self.model, self.processor, self.threshold = model, processor, threshold

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        (found,) = self.processor.post_process_object_detection(self.model(images), self.threshold, [(480, 640)])
        return found["boxes"], found["scores"], found["labels"]


def transformer(family: str, path: Path) -> None:
    import transformers as hf

    sizes = {"num_labels": CLASSES, "initializer_range": 0.3}
    if family == "Yolos":
        layers = {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 32, "intermediate_size": 32}
        config = hf.YolosConfig(image_size=[SIZE, SIZE], num_detection_tokens=20, **layers, **sizes)
    else:
        stages = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 16], "depths": [1] * 4, "layer_type": "basic"}
        widths = dict.fromkeys(("d_model", "encoder_hidden_dim", "encoder_ffn_dim", "decoder_ffn_dim"), 32)
        config = hf.RTDetrConfig(
            backbone_config=hf.RTDetrResNetConfig(out_indices=[2, 3, 4], **stages),
            encoder_in_channels=[16] * 3,
            decoder_in_channels=[32] * 3,
            decoder_layers=1,
            num_queries=20,
            freeze_backbone_batch_norms=False,
            **widths,
            **sizes,
        )
    model = getattr(hf, f"{family}ForObjectDetection")(config).eval()
    calibrate_norms(model, lambda: model(samples()))
    processor = getattr(hf, f"{family}ImageProcessor")()
    with torch.no_grad():
        scores = PostProcessed(model, processor, 0)(samples()[:1])[1]
    export(PostProcessed(model, processor, float(scores.median()) * 0.99), {"images": samples()[:1]}, None, path)


MAKERS: dict[str, Maker] = {
    "exports/dynamo_one_stage": partial(dynamo, one_stage),
    "exports/dynamo_two_stage": partial(dynamo, two_stage),
    "exports/script_greedy_nms": partial(scripted, greedy_nms),
    "exports/script_soft_nms": partial(scripted, linear_soft_nms),
    "exports/two_stage_fp16": half,
    "exports/two_stage_qdq": partial(quantized, "QDQ"),
    "exports/two_stage_qop": partial(quantized, "QOperator"),
    "exports/hf_rt_detr": partial(transformer, "RTDetr"),
    "exports/hf_yolos": partial(transformer, "Yolos"),
    "exports/yolov8n_nms_dynamic": partial(ultralytics, "yolov8n", batch=3, size=SIZE, nms=True, dynamic=True),
    "exports/yolo11n_seg_nms_dynamic": partial(ultralytics, "yolo11n-seg", size=SIZE, nms=True, dynamic=True),
    "exports/yolov8n_obb_nms": partial(ultralytics, "yolov8n-obb", size=SIZE, nms=True),
}
