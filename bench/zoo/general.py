"""Classifiers, transformers, speech and a quantized model; all but Kokoro have random weights."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from torch import nn

from .common import calibrate_norms, export, save_inputs, scene_images
from .runner import Maker


@dataclass
class Example:
    model: nn.Module
    inputs: dict[str, torch.Tensor]
    outputs: list[str]
    axes: dict[str, dict[int, str]] = field(default_factory=dict)  # The dynamic axes of the inputs.


class Call(nn.Module):  # type: ignore[misc]
    """Gives a model a flat signature: tensors in, tensors out."""

    def __init__(self, model: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(*inputs)


def traced(make: Callable[[], Example], path: Path, **options: Any) -> None:
    example = make()
    export(example.model, example.inputs, example.outputs, path, dynamic_axes=example.axes, **options)


def dynamo(make: Callable[[], Example], path: Path) -> None:
    """Exports without the final run of onnxscript's optimizer, because the benchmark compares with that tool."""
    example = make()
    shapes = (tuple(example.axes.get(name, {}) for name in example.inputs),) if example.axes else None
    options = {"dynamo": True, "opset_version": 20, "optimize": False, "dynamic_shapes": shapes}
    export(Call(example.model, example.model.__call__), example.inputs, example.outputs, path, **options)


def classifier(name: str, batch: int = 1) -> Example:
    """A `batch` above 1 makes the batch size dynamic."""
    model, images = torchvision.models.get_model(name), scene_images((224, 224), [3, 12]) / 255
    if name.startswith("resnet"):
        calibrate_norms(model, partial(model, images))
    with torch.no_grad():  # Biases and ViT's head start at zero, which would hide errors and look like duplicates.
        for parameter in model.parameters():
            if parameter.min() == parameter.max():
                parameter.add_(torch.randn_like(parameter), alpha=0.02)
    torch.backends.mha.set_fastpath_enabled(False)  # The fused attention kernel has no ONNX form.
    return Example(model, {"image": images[:batch]}, ["logits"], {"image": {0: "batch"}} if batch > 1 else {})


def transformer(architecture: str, **settings: Any) -> nn.Module:
    import transformers.integrations.executorch

    # The default way to build attention masks uses vmap, which cannot be traced.
    transformers.masking_utils.sdpa_mask = transformers.integrations.executorch.sdpa_mask_without_vmap
    kind = getattr(transformers, architecture)
    model = kind(kind.config_class(attn_implementation="eager", **settings)).eval()
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.is_floating_point() and tensor.min() == tensor.max():
                tensor.add_(torch.randn_like(tensor), alpha=0.02)
    return model


def tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(1000, 20000, (batch, length))


def bert() -> Example:
    model, ids = transformer("BertModel"), tokens(2, 24)
    mask = (torch.arange(24) < torch.tensor([[24], [17]])).long()
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
    axes = {name: {0: "batch", 1: "sequence"} for name in inputs}
    return Example(Call(model, partial(model, return_dict=False)), inputs, ["hidden_state", "pooled"], axes)


def gpt2() -> Example:
    from transformers import DynamicCache

    model = transformer("GPT2LMHeadModel")
    slots = [f"{layer}.{part}" for layer in range(model.config.n_layer) for part in ("key", "value")]

    def step(ids: torch.Tensor, mask: torch.Tensor, *past: torch.Tensor) -> Any:
        cache = DynamicCache.from_legacy_cache(tuple(zip(past[::2], past[1::2], strict=True)))
        result = model(ids, attention_mask=mask, past_key_values=cache)
        return result.logits, *(tensor for layer in result.past_key_values.to_legacy_cache() for tensor in layer)

    past = {f"past.{slot}": torch.randn(2, 12, 9, 64) for slot in slots}
    inputs = {"input_ids": tokens(2, 3), "attention_mask": torch.ones(2, 12, dtype=torch.long)} | past
    axes = {"input_ids": {0: "batch", 1: "sequence"}, "attention_mask": {0: "batch", 1: "total"}}
    axes |= {name: {0: "batch", 2: "past"} for name in past}
    return Example(Call(model, step), inputs, ["logits", *(f"present.{slot}" for slot in slots)], axes)


def whisper_tiny() -> nn.Module:
    return transformer("WhisperForConditionalGeneration")  # The configuration's defaults are the tiny model's.


def whisper_encoder() -> Example:
    encoder = whisper_tiny().model.encoder
    inputs, axes = {"input_features": torch.randn(2, 80, 3000)}, {"input_features": {0: "batch"}}
    return Example(Call(encoder, lambda features: encoder(features)[0]), inputs, ["hidden_state"], axes)


def whisper_decoder() -> Example:
    model = whisper_tiny()

    def decode(ids: torch.Tensor, audio: torch.Tensor) -> Any:
        return model.proj_out(model.model.decoder(ids, encoder_hidden_states=audio, use_cache=False)[0])

    inputs = {"input_ids": tokens(2, 7), "encoder_hidden_state": torch.randn(2, 1500, 384)}
    axes = {"input_ids": {0: "batch", 1: "sequence"}, "encoder_hidden_state": {0: "batch"}}
    return Example(Call(model, decode), inputs, ["logits"], axes)


def detr() -> Example:
    from transformers import ResNetConfig

    backbone = {"backbone_config": ResNetConfig(out_features=["stage4"]), "backbone": None}
    model = transformer("DetrForObjectDetection", use_timm_backbone=False, use_pretrained_backbone=False, **backbone)
    for name, gain in model.model.backbone.named_buffers():
        if name.endswith("normalization.weight"):
            gain.mul_(0.7)  # Frozen BatchNorms do not normalize, so a random ResNet's activations would explode.
    inputs = {"pixel_values": scene_images((256, 320), [3, 12]) / 255}
    axes = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    return Example(Call(model, lambda images: model(images)[:2]), inputs, ["logits", "boxes"], axes)


def kokoro(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"), path)
    rng = np.random.default_rng(0)
    style = rng.normal(0, 0.1, (1, 256)).astype(np.float32)
    save_inputs(path, {"input_ids": rng.integers(43, 69, (1, 12)), "style": style, "speed": np.ones(1, np.float32)})


def quantized(path: Path) -> None:
    from onnxruntime import quantization

    class CalibrationImages(quantization.CalibrationDataReader):  # type: ignore[misc]
        feeds = ({"image": image[None].numpy() / 255} for image in scene_images((224, 224), [3, 12, 40]))

        def get_next(self) -> object:
            return next(self.feeds, None)

    traced(partial(classifier, "resnet18"), path)
    quantization.quantize_static(path, path, CalibrationImages(), quantization.QuantFormat.QDQ, per_channel=True)


EXAMPLES: dict[str, Callable[[], Example]] = {
    "resnet50": partial(classifier, "resnet50"),
    "swin_s": partial(classifier, "swin_s"),
    "vit_b": partial(classifier, "vit_b_16", batch=2),
    "bert": bert,
    "gpt2": gpt2,
    "whisper_encoder": whisper_encoder,
    "whisper_decoder": whisper_decoder,
    "detr": detr,
}

MAKERS: dict[str, Maker] = {
    **{f"general/{name}": partial(traced, make) for name, make in EXAMPLES.items()},
    # The exporter's constant folding is what would merge the BatchNorms into the convolutions.
    "general/resnet50": partial(traced, EXAMPLES["resnet50"], do_constant_folding=False),
    "general/resnet18_qdq": quantized,
    "general/kokoro": kokoro,
    **{
        f"general/{name}_dynamo": partial(dynamo, EXAMPLES[name])
        for name in ("resnet50", "vit_b", "bert", "gpt2", "whisper_encoder", "whisper_decoder")
    },
    "large/vit_l": partial(traced, partial(classifier, "vit_l_16")),
}
