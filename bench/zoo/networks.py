"""Narrow versions of the standard Detectron2 and torchvision detectors; only the widths differ."""

from functools import partial
from typing import Any

from torch import nn
from torchvision.models import detection as tv
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.vgg import cfgs, make_layers
from torchvision.ops import Conv2dNormActivation
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from .scenes import CLASSES

Size = tuple[int, int]

NARROW = {
    "RESNETS.STEM_OUT_CHANNELS": 16,
    "RESNETS.RES2_OUT_CHANNELS": 24,
    "RESNETS.WIDTH_PER_GROUP": 6,
    "FPN.OUT_CHANNELS": 32,
    "ROI_MASK_HEAD.CONV_DIM": 32,
    "ROI_BOX_HEAD.FC_DIM": 64,
    "ROI_KEYPOINT_HEAD.CONV_DIMS": (32, 32),
    "ROI_KEYPOINT_HEAD.NUM_KEYPOINTS": 3,
    "ROI_HEADS.NUM_CLASSES": len(CLASSES),
    "ROI_HEADS.BATCH_SIZE_PER_IMAGE": 64,
    "RETINANET.NUM_CLASSES": len(CLASSES),
    "RPN.PRE_NMS_TOPK_TRAIN": 500,
}


def detectron2(config: str, settings: dict[str, Any]) -> nn.Module:
    """A model of Detectron2's zoo without weights; `settings` are keys under MODEL."""
    from detectron2 import model_zoo
    from detectron2.modeling import build_model

    untrained = {"DEVICE": "cpu", "WEIGHTS": "", "PIXEL_STD": [58.0] * 3, "BACKBONE.FREEZE_AT": 0, "RESNETS.NORM": "BN"}
    cfg = model_zoo.get_config(f"{config}.yaml")
    for key, value in (untrained | settings).items():
        cfg.merge_from_list([f"MODEL.{key}", value])
    return build_model(cfg)


def narrow_detectron2(config: str, size: Size, **settings: Any) -> nn.Module:
    return detectron2(config, NARROW | settings)


def narrow_fpn(first_stage: int, **options: Any) -> nn.Module:
    def stage(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(Conv2dNormActivation(inputs, outputs, stride=2), Conv2dNormActivation(outputs, outputs))

    widths = [3, 16, 24, 32, 48, 64]
    body = nn.Sequential(*map(stage, widths, widths[1:]))
    taps = {str(stage): str(stage - first_stage) for stage in range(first_stage, len(body))}
    return BackboneWithFPN(body, taps, widths[first_stage + 1 :], 32, **options)


def tv_faster(size: Size, kind: type = tv.FasterRCNN, **options: Any) -> nn.Module:
    return kind(
        narrow_fpn(1),
        min_size=min(size),
        max_size=max(size),
        box_head=tv.faster_rcnn.TwoMLPHead(32 * 7 * 7, 64),
        box_predictor=tv.faster_rcnn.FastRCNNPredictor(64, len(CLASSES) + 1),
        box_batch_size_per_image=64,
        rpn_pre_nms_top_n_train=500,
        **options,
    )


def tv_mask(size: Size, **options: Any) -> nn.Module:
    head = tv.mask_rcnn.MaskRCNNHeads(32, (32, 32), 1)
    predictor = tv.mask_rcnn.MaskRCNNPredictor(32, 32, len(CLASSES) + 1)
    return tv_faster(size, tv.MaskRCNN, mask_head=head, mask_predictor=predictor, **options)


def tv_keypoint(size: Size, **options: Any) -> nn.Module:
    head = tv.keypoint_rcnn.KeypointRCNNHeads(32, (32, 32))
    predictor = tv.keypoint_rcnn.KeypointRCNNPredictor(32, 3)
    return tv_faster(size, tv.KeypointRCNN, keypoint_head=head, keypoint_predictor=predictor, **options)


def tv_retinanet(size: Size, **options: Any) -> nn.Module:
    backbone = narrow_fpn(2, extra_blocks=LastLevelP6P7(32, 32))
    return tv.RetinaNet(backbone, len(CLASSES) + 1, min_size=min(size), max_size=max(size), **options)


def tv_ssd(size: Size, **options: Any) -> nn.Module:
    """ssd300_vgg16 with a sixteenth of the channels, and BatchNorms (the export folds them) to train it quickly."""
    vgg = nn.Module()
    vgg.features = make_layers([width if width == "M" else max(8, width // 16) for width in cfgs["D"]], batch_norm=True)
    backbone = tv.ssd.SSDFeatureExtractorVGG(vgg.features, highres=False)
    backbone.scale_weight = nn.Parameter(backbone.scale_weight[:32].detach() / 4)
    for block in [module for module in backbone.extra.modules() if isinstance(module, nn.Sequential)]:
        for index, conv in enumerate(block):
            if isinstance(conv, nn.Conv2d) and conv.in_channels > 32:
                block[index] = nn.Conv2d(32, 32, conv.kernel_size, conv.stride, conv.padding, conv.dilation)
                nn.init.kaiming_normal_(block[index].weight)
    anchors = tv.anchor_utils.DefaultBoxGenerator(
        [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
        scales=[0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05],
        steps=[8, 16, 32, 64, 100, 300],
    )
    return tv.ssd.SSD(backbone, anchors, size, len(CLASSES) + 1, **options)


D2_MASK = "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x"
d2_faster = partial(narrow_detectron2, "COCO-Detection/faster_rcnn_R_50_FPN_1x")
d2_mask = partial(narrow_detectron2, D2_MASK)
d2_keypoint = partial(narrow_detectron2, "COCO-Keypoints/keypoint_rcnn_R_50_FPN_1x")
d2_cascade = partial(narrow_detectron2, "Misc/cascade_mask_rcnn_R_50_FPN_1x")
d2_c4 = partial(narrow_detectron2, "COCO-InstanceSegmentation/mask_rcnn_R_50_C4_1x")
d2_retinanet = partial(narrow_detectron2, "COCO-Detection/retinanet_R_50_FPN_1x")
