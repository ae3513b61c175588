"""Draws what a Detectron2 Mask R-CNN finds in one image, before and after onnxcut, side by side.

AFTER is an .onnx file, which runs in ONNX Runtime, or the .tflite file that onnx2tf made from one, which runs in LiteRT.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

sys.path.append(str(Path(__file__).parents[1] / "tests/judge"))
from scenes import CLASSES, scene  # noqa: E402

COLORS = ((255, 90, 80), (70, 220, 110), (90, 170, 255))
ZOOM, CAPTION, GAP = 2, 36, 12
MIN_SCORE = 0.7

Tensors = dict[str, NDArray[Any]]


def run(model: Path, pixels: NDArray[Any]) -> tuple[Tensors, str]:
    if model.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        # onnx2tf swaps the last two axes of an input of rank 3.
        return Interpreter(str(model)).get_signature_runner()(image=pixels.transpose(0, 2, 1).copy()), "LiteRT"
    session = onnxruntime.InferenceSession(model)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, {"image": pixels}), strict=True)), "ONNX Runtime"


def panel(title: str, model: Path, pixels: NDArray[Any]) -> Image.Image:
    outputs, runtime = run(model, pixels.astype(np.float32))
    count = outputs["num_detections"].item() if "num_detections" in outputs else len(outputs["scores"])
    shown = [row for row in range(count) if outputs["scores"][row] > MIN_SCORE]
    height, width = (ZOOM * size for size in pixels.shape[1:])
    image = Image.new("RGB", (width, height + CAPTION), "white")
    image.paste(Image.fromarray(pixels.transpose(1, 2, 0) // 2).resize((width, height)))
    pen = ImageDraw.Draw(image)
    for row in shown:
        left, top, right, bottom = (round(ZOOM * float(x)) for x in outputs["boxes"][row])
        label = outputs["labels"][row]
        mask = Image.fromarray(outputs["masks"][row].squeeze()).resize((right - left, bottom - top))
        image.paste(COLORS[label], (left, top), Image.fromarray((np.asarray(mask) > 0.5) * np.uint8(150)))
        pen.rectangle((left, top, right, bottom), outline=COLORS[label], width=2)
        pen.text((left + 4, top + 2), f"{CLASSES[label]} {outputs['scores'][row]:.3f}", font=ImageFont.load_default(14))
    caption = f"{title}, in {runtime}: {count} detections, {len(shown)} above {MIN_SCORE}"
    pen.text((4, height + 8), caption, "black", ImageFont.load_default(18))
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    parser.add_argument("png", type=Path)
    args = parser.parse_args()
    height, width = onnxruntime.InferenceSession(args.before).get_inputs()[0].shape[1:]
    pixels = scene(np.random.default_rng(3), height, width, 7).image
    left, right = panel("Before", args.before, pixels), panel("After", args.after, pixels)
    both = Image.new("RGB", (2 * left.width + GAP, left.height), "white")
    both.paste(left)
    both.paste(right, (left.width + GAP, 0))
    both.quantize(48, Image.Quantize.FASTOCTREE).save(args.png, optimize=True)


if __name__ == "__main__":
    main()
