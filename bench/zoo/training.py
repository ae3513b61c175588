"""Trains the narrow detectors on scenes.py, for a minute or two each."""

import fcntl
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn, tensor

from . import networks
from .runner import ZOO
from .scenes import Scene, scene

# Each entry is a network, the size of its training images, and the number of steps.
TRAINING_RUNS: dict[str, tuple[Callable[..., nn.Module], networks.Size, int]] = {
    "d2_mask": (networks.d2_mask, (160, 192), 1200),
    "d2_cascade": (networks.d2_cascade, (160, 192), 900),
    "d2_c4": (networks.d2_c4, (160, 192), 900),
    "d2_retinanet": (networks.d2_retinanet, (160, 192), 1400),
    "tv_mask": (networks.tv_mask, (256, 320), 800),
    "tv_retinanet": (networks.tv_retinanet, (160, 192), 1800),
    "tv_ssd": (networks.tv_ssd, (300, 300), 1500),
}


def is_detectron2(model: nn.Module) -> bool:
    return type(model).__module__.startswith("detectron2")


def detectron2_losses(model: nn.Module, batch: list[Scene]) -> Any:
    from detectron2.structures import BitMasks, Boxes, Instances
    from detectron2.utils.events import EventStorage

    def truth(s: Scene) -> Instances:
        boxes, masks = Boxes(tensor(s.boxes)), BitMasks(tensor(s.masks))
        return Instances(s.image.shape[1:], gt_boxes=boxes, gt_classes=tensor(s.labels), gt_masks=masks)

    with EventStorage():
        return model([{"image": tensor(s.image).float(), "instances": truth(s)} for s in batch])


def torchvision_losses(model: nn.Module, batch: list[Scene]) -> Any:
    truths = [{"boxes": tensor(s.boxes), "labels": tensor(s.labels) + 1, "masks": tensor(s.masks)} for s in batch]
    return model([tensor(s.image) / 255 for s in batch], truths)


def train(build: Callable[..., nn.Module], size: networks.Size, steps: int) -> nn.Module:
    torch.manual_seed(0)
    rng, model = np.random.default_rng(0), build(size).train()
    losses = detectron2_losses if is_detectron2(model) else torchvision_losses
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 3e-3 * min(1, (step + 1) / 20) * (1 + math.cos(math.pi * step / steps)) / 2
        batch = [scene(rng, *size, int(rng.integers(1, 10))) for _ in range(2)]
        optimizer.zero_grad()
        torch.stack(list(losses(model, batch).values())).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
    return model


def cached_state(name: str, make: Callable[[], object]) -> Any:
    """Returns the state that `make` trains. It is cached in the zoo, and shared by all variants of a network."""
    path = ZOO / "weights" / f"{name}.pt"
    path.parent.mkdir(exist_ok=True)
    with path.open("a+b") as file, torch.random.fork_rng():
        fcntl.flock(file, fcntl.LOCK_EX)
        if not path.stat().st_size:
            torch.save(make(), file)
        file.seek(0)
        return torch.load(file)


def weights(training_run: str) -> Any:
    return cached_state(training_run, lambda: train(*TRAINING_RUNS[training_run]).state_dict())
