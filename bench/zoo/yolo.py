"""YOLOs from their own packages, with weights that are calibrated or briefly trained to give detections."""

import math
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .common import calibrate_heads, calibrate_norms, export, save_inputs, scene_images
from .runner import Maker
from .scenes import scene
from .training import cached_state

SIZE = 256
TRAINED_SIZE, TRAINING_STEPS = 128, 600
CLASS_MEANS = torch.tensor([0.0] * 4 + [-2.0] * 76)  # A few classes are common, so that NMS has work to do.

# Keeps Ultralytics, which YOLOv5 imports too, from sending analytics and installing packages.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")


def samples(size: int = SIZE) -> torch.Tensor:
    """The first image is the sample input of each export."""
    return scene_images((size, size), [12, 5, 2, 40])


def ultralytics(config: str, path: Path, batch: int = 1, size: int = SIZE, **options: bool) -> None:
    """The options are the exporter's: nms=True adds NMS, and nms=False picks the end-to-end head where there is one."""
    from ultralytics import YOLO

    yolo, images = YOLO(f"{config}.yaml"), samples(size) / 255
    model, run = yolo.model, partial(yolo.model, images)
    head = model.model[-1]
    # Favors short distances to a box's four sides.
    near = -0.3 * torch.arange(head.reg_max).repeat(4) if head.reg_max > 1 else 2
    targets = {"cv2": (near, 0.5), "cv3": (CLASS_MEANS[: head.nc] - 2.5, 1), "cv4": (0, 1)}
    branches = [(getattr(head, prefix + name, []), targets[name]) for prefix in ("", "one2one_") for name in targets]
    calibrate_norms(model, run)
    calibrate_heads({level[-1]: target for levels, target in branches for level in levels}, run)
    os.chdir(path.parent)
    exported = yolo.export(format="onnx", imgsz=size, batch=batch, opset=17, simplify=False, **options)
    Path(exported).rename(path)
    save_inputs(path, {"images": images[:batch].numpy()})


def train_detector(config: str) -> Any:
    """Trains the first three of the 80 classes on the shapes of scenes.py."""
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel
    from ultralytics.utils.ops import xyxy2xywh

    rng, model = np.random.default_rng(0), DetectionModel(f"{config}.yaml", verbose=False).train()
    model.args = get_cfg()
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for step in range(TRAINING_STEPS):
        decay = (1 + math.cos(math.pi * step / TRAINING_STEPS)) / 2
        optimizer.param_groups[0]["lr"] = 4e-3 * min(1, (step + 1) / 20) * decay
        scenes = [scene(rng, TRAINED_SIZE, TRAINED_SIZE, int(rng.integers(1, 10))) for _ in range(6)]
        batch = {
            "img": torch.tensor(np.stack([s.image for s in scenes])) / 255,
            "batch_idx": torch.tensor([row for row, s in enumerate(scenes) for _ in s.labels]),
            "cls": torch.tensor(np.concatenate([s.labels for s in scenes])),
            "bboxes": xyxy2xywh(torch.tensor(np.concatenate([s.boxes for s in scenes]))) / TRAINED_SIZE,
        }
        optimizer.zero_grad()
        model.loss(batch)[0].sum().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
    return model.state_dict()


def trained_ultralytics(config: str, task: str, path: Path) -> None:
    """A trained model, since random weights do not survive int8. Only the layers for masks and keypoints stay random."""
    from ultralytics import YOLO

    yolo = YOLO(f"{config}{task}.yaml")
    model, images = yolo.model, scene_images((TRAINED_SIZE, TRAINED_SIZE), [8, 5, 2, 3]) / 255
    head, state, run = (
        model.model[-1],
        cached_state(config, partial(train_detector, config)),
        partial(yolo.model, images),
    )
    calibrate_norms(model, run)
    model.load_state_dict(state, strict=False)
    untrained = [layer for name, layer in model.named_modules() if f"{name}.weight" not in state]
    for layer in untrained:
        layer.train(isinstance(layer, torch.nn.BatchNorm2d))
    with torch.no_grad():
        run()
    model.eval()
    if task == "-pose":  # As in the published weights, there is one class.
        head.nc, model.names = 1, {0: "ellipse"}
        for level in [*head.cv3, *getattr(head, "one2one_cv3", [])]:
            level[-1].weight.data, level[-1].bias.data = level[-1].weight.data[:1], level[-1].bias.data[:1]
    os.chdir(path.parent)
    # nms=False picks the end-to-end head, where there is one.
    Path(yolo.export(format="onnx", imgsz=TRAINED_SIZE, opset=17, nms=False)).rename(path)
    save_inputs(path, {"images": images[:1].numpy()})


def yolov5(path: Path) -> None:
    from yolov5.models import yolo

    model, images = yolo.Model(Path(yolo.__file__).with_name("yolov5n.yaml")), samples() / 255
    head, run = model.model[-1], partial(model, images)
    means = torch.cat([torch.tensor([0.0, 0.0, 1.0, 1.0, -2.5]), CLASS_MEANS]).repeat(head.na)
    calibrate_norms(model, run)
    calibrate_heads({conv: (means, 1) for conv in head.m}, run)
    head.export, head.inplace = True, False
    export(model.fuse(), {"images": images[:1]}, ["output0"], path)


def yolox(path: Path, decodes: bool = False) -> None:
    from yolox.config import YoloxConfig

    model, images = YoloxConfig.get_named_config("yolox_nano").get_model(), samples()
    head, run = model.head, partial(model, images)
    head.decode_in_inference = decodes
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
    "heads/yolov8n_obb": partial(ultralytics, "yolov8n-obb"),
    "heads/yolov8n_dynamic": partial(ultralytics, "yolov8n", dynamic=True),
    "heads/yolo26n_obb": partial(ultralytics, "yolo26n-obb"),
    "heads/yolo26n_obb_end_to_end": partial(ultralytics, "yolo26n-obb", nms=False),
    "heads/yolox_nano_decoded": partial(yolox, decodes=True),
    "heads/yolox_nano": yolox,
    "other/yolov8n_nms": partial(ultralytics, "yolov8n", nms=True),
    "other/yolov8n_nms_batch2": partial(ultralytics, "yolov8n", batch=2, nms=True),
    "general/yolov8n": partial(ultralytics, "yolov8n"),
}
MAKERS |= {
    f"trained/{config}{task}": partial(trained_ultralytics, config, task)
    for config in ("yolo11n", "yolo26n")
    for task in ("", "-seg", "-pose")
}
