"""Shallow networks with random weights, whose exports exceed rank 4 or contain operators that NPUs lack."""

from functools import partial
from pathlib import Path

import torch
import torchvision
from torch import nn

from .common import calibrate_norms, export, scene_images
from .runner import Maker

SIZE = (224, 224)


def swin() -> nn.Module:
    """Shifted windows, whose partitions have rank 6."""
    return torchvision.models.SwinTransformer([4, 4], 24, [2, 2], [2, 4], [7, 7], num_classes=20)


def shufflenet() -> nn.Module:
    """Channel shuffles, which have rank 5."""
    return torchvision.models.shufflenet_v2_x0_5(num_classes=20)


class RtDetr(nn.Module):  # type: ignore[misc]
    """Its decoder has TopK, GridSample and tensors of rank 6."""

    def __init__(self) -> None:
        import transformers

        super().__init__()
        backbone = transformers.RTDetrResNetConfig(
            embedding_size=16, hidden_sizes=[16, 24, 32, 48], depths=[1] * 4, layer_type="basic", out_indices=[2, 3, 4]
        )
        widths = dict.fromkeys(("d_model", "encoder_hidden_dim", "encoder_ffn_dim", "decoder_ffn_dim"), 32)
        config = transformers.RTDetrV2Config(
            backbone_config=backbone,
            encoder_in_channels=[24, 32, 48],
            decoder_in_channels=[32] * 3,
            decoder_layers=2,
            num_queries=30,
            num_labels=5,
            **widths,
        )
        self.model = transformers.RTDetrV2ForObjectDetection(config)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.model(image)
        return outputs.logits, outputs.pred_boxes


def save(name: str, path: Path) -> None:
    model, images = (
        {"swin": swin, "shufflenet": shufflenet, "rt_detr": RtDetr}[name](),
        scene_images(SIZE, (8, 20)) / 255,
    )
    calibrate_norms(model, lambda: model(images))
    export(model, {"image": images[:1]}, ["logits", "boxes"][: 1 + (name == "rt_detr")], path)


MAKERS: dict[str, Maker] = {f"backbones/{name}": partial(save, name) for name in ("swin", "shufflenet", "rt_detr")}
