"""Shared helpers: sample images, exporting, and calibrating random weights."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from .scenes import scene


def scene_images(size: tuple[int, int], objects: Iterable[int]) -> torch.Tensor:
    """[N, 3, H, W] in 0..255, with one image for each number in `objects`."""
    rng = np.random.default_rng(1)
    return torch.from_numpy(np.stack([scene(rng, *size, count).image for count in objects])).float()


def export(
    model: nn.Module, inputs: dict[str, torch.Tensor], outputs: Sequence[str] | None, path: Path, **options: Any
) -> None:
    """Exports by tracing at opset 17, unless the options say otherwise, and saves the inputs as NAME.npz."""
    options = {"dynamo": False, "opset_version": 17, "external_data": False, "verbose": False} | options
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(), tuple(inputs.values()), str(path), input_names=list(inputs), output_names=outputs, **options
        )
    save_inputs(path, {name: tensor.numpy() for name, tensor in inputs.items()})


def save_inputs(model_path: Path, inputs: dict[str, Any]) -> None:
    np.savez(model_path.with_suffix(".npz"), **inputs)


def calibrate_norms(model: nn.Module, run: Callable[[], object]) -> None:
    """Gives each BatchNorm the statistics that it sees during `run`, so that a random network's activations stay in range."""
    norms = [module for module in model.eval().modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        # A low gain and a positive shift keep a deep random network from amplifying rounding errors.
        nn.init.uniform_(norm.weight, 0.3, 0.6)
        nn.init.uniform_(norm.bias, 0.2, 0.6)
        norm.train().momentum = 1.0
    with torch.no_grad():
        run()
    model.eval()


def calibrate_heads(targets: dict[nn.Module, tuple[Any, Any]], run: Callable[[], object]) -> None:
    """Rescales Conv2d and Linear layers so that each output channel has the (mean, deviation) given for it."""

    def rescale(layer: nn.Module, _: object, output: torch.Tensor) -> torch.Tensor:
        hooks[layer].remove()
        mean, deviation = targets[layer]
        channels = output.transpose(0, 1).flatten(1)
        gain = deviation / channels.std(1)
        layer.weight.transpose(0, -1).mul_(gain)
        layer.bias.copy_((layer.bias - channels.mean(1)) * gain + mean)
        return ((output.transpose(1, -1) - channels.mean(1)) * gain + mean).transpose(1, -1).contiguous()

    hooks = {layer: layer.register_forward_hook(rescale) for layer in targets}
    with torch.no_grad():
        run()
