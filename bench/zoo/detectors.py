"""Whole detectors with their post-processing, exported the way their frameworks document."""

import subprocess
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn

from . import networks as net
from .common import calibrate_heads, calibrate_norms, export, scene_images
from .runner import Maker
from .training import is_detectron2, weights


def export_detectron2(model: nn.Module, image: torch.Tensor, path: Path, named: bool = True, **options: Any) -> None:
    # Detectron2 0.6 imports Caffe2 here, which PyTorch 2 no longer has and tracing does not use.
    sys.modules["detectron2.export.api"] = types.ModuleType("detectron2.export.api")
    from detectron2.export import TracingAdapter

    def without_mask_pasting(model: nn.Module, inputs: object) -> object:
        return [{"instances": model.inference(inputs, do_postprocess=False)[0]}]

    heads = getattr(model, "roi_heads", None)
    adapter = TracingAdapter(model, [{"image": image}], without_mask_pasting if heads else None)
    extras = ["heatmaps", "keypoints"] * getattr(heads, "keypoint_on", 0) + ["masks"] * getattr(heads, "mask_on", 0)
    names = ["boxes", "labels", *extras, "scores", "image_size"]
    export(adapter, {"image": image}, names if named else None, path, **options)


def export_torchvision(model: nn.Module, images: torch.Tensor, path: Path, **options: Any) -> None:
    with torch.no_grad():
        results = model(images)
    suffixes = [f"_{index}" for index in range(len(images))] if len(images) > 1 else [""]
    export(model, {"image": images}, [name + suffix for suffix in suffixes for name in results[0]], path, **options)


@dataclass(frozen=True)
class Detector:
    build: Callable[..., nn.Module]
    training_run: str  # A key of TRAINING_RUNS. Heads that this run did not train stay random.
    opset: int
    size: net.Size = (256, 320)
    settings: dict[str, Any] = field(default_factory=dict)
    images: int = 1

    def __call__(self, path: Path, **options: Any) -> None:
        model = self.build(self.size, **self.settings).eval()
        model.load_state_dict(weights(self.training_run), strict=False)
        images = scene_images(self.size, [8, 3][: self.images])
        if is_detectron2(model):
            export_detectron2(model, images[0], path, opset_version=self.opset, **options)
        else:
            export_torchvision(model, images / 255, path, opset_version=self.opset, **options)


def simplified(detector: Detector, tool: str, path: Path) -> None:
    original = path.with_suffix(".original")
    detector(original)
    subprocess.run([Path(sys.executable).with_name(tool), original, path], check=True, capture_output=True)
    original.unlink()


def dynamo(detector: Detector, path: Path) -> None:
    """torchvision's batched_nms branches on the number of boxes, which torch.export rejects. Use only its main branch."""

    def batched_nms(boxes: torch.Tensor, scores: torch.Tensor, classes: torch.Tensor, threshold: float) -> torch.Tensor:
        torch._check(boxes.shape[0] > 0)
        offsets = classes.to(boxes) * (boxes.max() + 1)
        return torchvision.ops.nms(boxes + offsets[:, None], scores, threshold)

    torchvision.ops.boxes.batched_nms = batched_nms
    detector(path, dynamo=True)


def detectron2_keypoints(path: Path) -> None:
    """The keypoint loop's `squeeze(0)` would become an If of unknown rank, which the exporter cannot index."""

    def squeeze(graph: Any, tensor: Any, dim: Any) -> Any:
        axes = graph.op("Constant", value_t=dim.node().t("value").reshape(1))
        result = graph.op("Squeeze", tensor, axes)
        if tensor.type().dim() is None:
            result.setType(tensor.type().with_dtype(torch.float).with_sizes([None] * 3))
        return result

    torch.onnx.register_custom_op_symbolic("aten::squeeze", squeeze, 16)
    Detector(net.d2_keypoint, "d2_mask", 16)(path)


def full_size_mask_rcnn(path: Path) -> None:
    model, image = net.detectron2(net.D2_MASK, {}), scene_images((800, 1344), [20])[0]
    calibrate_norms(model, lambda: model.backbone(model.preprocess_image([{"image": image}]).tensor))
    rpn, box = model.proposal_generator.rpn_head, model.roi_heads.box_predictor
    targets: dict[nn.Module, tuple[Any, Any]] = {
        rpn.objectness_logits: (-3, 1),
        rpn.anchor_deltas: (0, 0.15),
        box.cls_score: (torch.tensor([0.0] * 80 + [5.8]), torch.tensor([1.0] * 80 + [0.3])),
        box.bbox_pred: (0, 0.5),
        model.roi_heads.mask_head.predictor: (0, 2),
    }
    calibrate_heads(targets, lambda: model.inference([{"image": image}], do_postprocess=False))
    export_detectron2(model, image, path, opset_version=16)


D2_STRICT = {
    "RPN.PRE_NMS_TOPK_TEST": 300,
    "RPN.POST_NMS_TOPK_TEST": 150,
    "RPN.NMS_THRESH": 0.6,
    "PROPOSAL_GENERATOR.MIN_SIZE": 4,
    "ROI_HEADS.SCORE_THRESH_TEST": 0.3,
    "ROI_HEADS.NMS_THRESH_TEST": 0.4,
}
D2_RETINANET_STRICT = {
    "RETINANET.SCORE_THRESH_TEST": 0.2,
    "RETINANET.TOPK_CANDIDATES_TEST": 200,
    "RETINANET.NMS_THRESH_TEST": 0.4,
}
TV_STRICT = {
    "rpn_pre_nms_top_n_test": 300,
    "rpn_post_nms_top_n_test": 120,
    "rpn_score_thresh": 0.1,
    "box_score_thresh": 0.3,
    "box_nms_thresh": 0.35,
    "box_detections_per_img": 25,
}
TV_RETINANET_STRICT = {"score_thresh": 0.2, "nms_thresh": 0.4, "topk_candidates": 150, "detections_per_img": 40}

D2_MASK = Detector(net.d2_mask, "d2_mask", 16)
TV_FASTER = Detector(net.tv_faster, "tv_mask", 17)
TV_MASK = Detector(net.tv_mask, "tv_mask", 17)
TV_RETINANET = Detector(net.tv_retinanet, "tv_retinanet", 17)

# The first model of each training run comes early, so that they train in parallel.
MAKERS: dict[str, Maker] = {
    "detectors/d2_cascade_mask_rcnn": Detector(net.d2_cascade, "d2_cascade", 16),
    "detectors/tv_keypoint_rcnn": Detector(net.tv_keypoint, "tv_mask", 17),
    "detectors/d2_keypoint_rcnn": detectron2_keypoints,
    "detectors/d2_c4_mask_rcnn": Detector(net.d2_c4, "d2_c4", 16),
    "detectors/tv_ssd300": Detector(net.tv_ssd, "tv_ssd", 13, (300, 300), {"score_thresh": 0.1}),
    "detectors/tv_retinanet_op11": Detector(net.tv_retinanet, "tv_retinanet", 11, (192, 256), TV_RETINANET_STRICT),
    "detectors/d2_retinanet_op18": Detector(net.d2_retinanet, "d2_retinanet", 18, (200, 300), D2_RETINANET_STRICT),
    "detectors/d2_cascade_rcnn": Detector(net.d2_cascade, "d2_cascade", 17, (224, 224), {"MASK_ON": False}),
    "detectors/d2_c4_faster_rcnn": Detector(net.d2_c4, "d2_c4", 17, (200, 264), D2_STRICT | {"MASK_ON": False}),
    "detectors/d2_faster_rcnn_op11": Detector(
        net.d2_faster, "d2_mask", 11, (192, 256), {"ROI_HEADS.SCORE_THRESH_TEST": 0.2}
    ),
    "detectors/d2_faster_rcnn_op18": Detector(net.d2_faster, "d2_mask", 18, (300, 400), D2_STRICT),
    "detectors/d2_mask_rcnn_op13": Detector(net.d2_mask, "d2_mask", 13, (320, 224), D2_STRICT),
    "detectors/d2_mask_rcnn_op20": Detector(net.d2_mask, "d2_mask", 20, (480, 640)),
    "detectors/d2_retinanet_op13": Detector(
        net.d2_retinanet, "d2_retinanet", 13, (384, 288), {"RETINANET.SCORE_THRESH_TEST": 0.15}
    ),
    "detectors/tv_faster_rcnn_op11": Detector(net.tv_faster, "tv_mask", 11, (192, 256), TV_STRICT),
    "detectors/tv_faster_rcnn_op20": Detector(net.tv_faster, "tv_mask", 20, (480, 640)),
    "detectors/tv_mask_rcnn_op11": Detector(net.tv_mask, "tv_mask", 11, (224, 224)),
    "detectors/tv_mask_rcnn_op18": Detector(net.tv_mask, "tv_mask", 18, (300, 200), TV_STRICT),
    "detectors/tv_retinanet_op20": Detector(net.tv_retinanet, "tv_retinanet", 20, (300, 400)),
    "detectors/tv_faster_rcnn_dynamic": partial(
        replace(TV_FASTER, opset=13), dynamic_axes={"image": {2: "height", 3: "width"}}
    ),
    "detectors/tv_ssd300_dynamo": partial(
        dynamo, Detector(net.tv_ssd, "tv_ssd", 18, (300, 300), {"score_thresh": 0.06})
    ),
    "detectors/tv_retinanet_dynamo": partial(dynamo, replace(TV_RETINANET, opset=20)),
    "detectors/d2_mask_rcnn_onnxsim": partial(simplified, D2_MASK, "onnxsim"),
    "detectors/d2_mask_rcnn_onnxslim": partial(simplified, D2_MASK, "onnxslim"),
    "detectors/tv_mask_rcnn_onnxsim": partial(simplified, TV_MASK, "onnxsim"),
    "detectors/tv_faster_rcnn_onnxslim": partial(simplified, TV_FASTER, "onnxslim"),
    "detectors/tv_retinanet_onnxsim": partial(simplified, TV_RETINANET, "onnxsim"),
    "detectors/tv_retinanet_onnxslim": partial(simplified, TV_RETINANET, "onnxslim"),
    "heads/d2_mask_rcnn_stock": partial(D2_MASK, named=False),
    "other/tv_faster_rcnn_2_images": replace(TV_FASTER, images=2),
    "other/tv_retinanet_2_images": replace(TV_RETINANET, images=2),
    "large/d2_mask_rcnn_r50_fpn": full_size_mask_rcnn,
}
