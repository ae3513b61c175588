"""Makes the PyTorch models that are not there yet: python -m bench.zoo.make [PATTERN...]."""

import sys

import torch

from . import backbones, detectors, exports, general, runner, yolo

MAKERS = detectors.MAKERS | yolo.MAKERS | general.MAKERS | backbones.MAKERS | exports.MAKERS


def prepare() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)


if __name__ == "__main__":
    sys.exit(runner.main("bench.zoo.make", MAKERS, ["torch", "torchvision"], prepare))
