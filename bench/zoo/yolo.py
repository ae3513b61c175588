"""YOLOs from their own packages, with random weights that are calibrated to give detections."""

import os
from functools import partial
from pathlib import Path

import torch

from .common import Maker, calibrate_heads, calibrate_norms, export, pictures, save_inputs

SIZE = 256
CLASS_MEANS = torch.tensor([0.0] * 4 + [-2.0] * 76)  # A few classes are common, so that NMS has work to do.

# Keeps Ultralytics, which YOLOv5 imports too, from sending analytics and installing packages.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")


def samples() -> torch.Tensor:
    """The first is the sample input of each export."""
    return pictures((SIZE, SIZE), [12, 5, 2, 40])


def ultralytics(config: str, path: Path, batch: int = 1, nms: bool = False) -> None:
    from ultralytics import YOLO

    yolo, images = YOLO(f"{config}.yaml"), samples() / 255
    model, run = yolo.model, partial(yolo.model, images)
    head = model.model[-1]
    near = -0.3 * torch.arange(head.reg_max).repeat(4)  # Favours short distances to a box's four sides.
    branches = [
        (head.cv2, (near, 0.5)),
        (head.cv3, (CLASS_MEANS[: head.nc] - 2.5, 1)),
        (getattr(head, "cv4", []), (0, 1)),
    ]
    calibrate_norms(model, run)
    calibrate_heads({level[-1]: target for levels, target in branches for level in levels}, run)
    os.chdir(path.parent)
    exported = yolo.export(
        format="onnx", imgsz=SIZE, batch=batch, opset=17, simplify=False, **{"nms": True} if nms else {}
    )
    Path(exported).rename(path)
    save_inputs(path, {"images": images[:batch].numpy()})


def yolov5(path: Path) -> None:
    from yolov5.models import yolo

    model, images = yolo.Model(Path(yolo.__file__).with_name("yolov5n.yaml")), samples() / 255
    head, run = model.model[-1], partial(model, images)
    means = torch.cat([torch.tensor([0.0, 0.0, 1.0, 1.0, -2.5]), CLASS_MEANS]).repeat(head.na)
    calibrate_norms(model, run)
    calibrate_heads({conv: (means, 1) for conv in head.m}, run)
    head.export, head.inplace = True, False
    export(model.fuse(), {"images": images[:1]}, ["output0"], path)


def yolox(path: Path) -> None:
    from yolox.config import YoloxConfig

    model, images = YoloxConfig.get_named_config("yolox_nano").get_model(), samples()
    head, run = model.head, partial(model, images)
    head.decode_in_inference = False
    box = torch.tensor([0.5, 0.5, 1.8, 1.8])
    branches = [(head.reg_preds, (box, 0.3)), (head.obj_preds, (-2, 1)), (head.cls_preds, (CLASS_MEANS, 1))]
    calibrate_norms(model, run)
    calibrate_heads({conv: target for convs, target in branches for conv in convs}, run)
    export(model, {"images": images[:1]}, ["output"], path, opset_version=11)


MAKERS: dict[str, Maker] = {
    "heads/yolov5n": yolov5,
    "heads/yolov8n": partial(ultralytics, "yolov8n"),
    "heads/yolov8n_batch2": partial(ultralytics, "yolov8n", batch=2),
    "heads/yolov8n_seg": partial(ultralytics, "yolov8n-seg"),
    "heads/yolov8n_pose": partial(ultralytics, "yolov8n-pose"),
    "heads/yolox_nano": yolox,
    "other/yolov8n_nms": partial(ultralytics, "yolov8n", nms=True),
    "other/yolov8n_nms_batch2": partial(ultralytics, "yolov8n", batch=2, nms=True),
    "general/yolov8n": partial(ultralytics, "yolov8n"),
}
