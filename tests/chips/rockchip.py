"""Follows docs/rockchip.md on a YOLO11 export, with replay/rknn_api.h for the board: rockchip.py ONNXCUT MODEL."""

import ast
import re
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import chips
import numpy as np
import onnx
import yolo
from harness import Runner
from PIL import Image
from toolchains import call, logging_to

HERE = Path(__file__).parent.absolute()
BLOCKS = dict(re.findall(r"^```(\w+)\n(.*?)^```", (HERE / "../../docs/rockchip.md").read_text(), re.M | re.S))


def pixels_of(image: np.ndarray) -> np.ndarray:
    return np.round(image[0] * 255).astype(np.uint8).transpose(1, 2, 0).copy()


def save_tensor(index: int, values: np.ndarray, low: float, high: float) -> None:
    scale = (max(high, 0) - min(low, 0)) / 255
    zero_point = round(-128 - min(low, 0) / scale)
    codes = np.round(values / scale + zero_point).clip(-128, 127).astype(np.int8)
    Path(f"{index}.tensor").write_bytes(struct.pack("Iif", codes.size, zero_point, scale) + codes.tobytes())


def follow_page(onnxcut: Path, model: Path, folder: Path) -> np.ndarray:
    """The confident detections of the whole model, those of them that the program prints, and its false ones."""
    size = [dim.dim_value for dim in onnx.load(model).graph.input[0].type.tensor_type.shape.dim[2:]]
    shutil.copy(model, "yolo11n.onnx")
    call(onnxcut, *shlex.split(BLOCKS["sh"])[1:], folder=folder)
    call(onnxcut, model, "--recipe", "yolov8", "-o", "whole.onnx", folder=folder)

    for seed in yolo.CALIBRATION_SEEDS:
        Image.fromarray(pixels_of(yolo.image_feeds(size, seed)["images"])).save(f"{seed}.png")
    Path("dataset.txt").write_text("".join(f"{seed}.png\n" for seed in yolo.CALIBRATION_SEEDS))
    script: dict = {}
    with logging_to(folder / "log.txt"):
        exec(BLOCKS["python"], script)
        script["rknn"].init_runtime()
    described = ast.literal_eval(re.search(rb"\{'attrs': [ -~]*\}", Path("yolo11n.rknn").read_bytes())[0].decode())
    ranges = [described["quant_tab"][name] for name in described["attrs"]]

    Path("detect.c").write_text(BLOCKS["c"])
    flags = ["-std=c99", "-O1", "-Wall", "-Werror", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    call("cc", *flags, "detect.c", "parts/yolo11n_host.c", "-Iparts", f"-I{HERE}/replay", "-lm", folder=folder)

    run_whole, counts = Runner(onnx.load("whole.onnx")), np.zeros(3, int)
    for seed in yolo.TEST_SEEDS:
        feeds = yolo.image_feeds(size, seed)
        pixels = pixels_of(feeds["images"])
        with logging_to(folder / "log.txt"):
            heads = script["rknn"].inference([pixels[None]], data_format=["nhwc"])
        for index, (values, known) in enumerate(zip([feeds["images"], *heads], ranges, strict=True)):
            save_tensor(index, values, known["min"][0], known["max"][0])
        rows = np.array(subprocess.check_output("./a.out", input=pixels.tobytes()).split(), float).reshape(-1, 6)
        printed = {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5]}
        counts += chips.tally(yolo.detections(run_whole(feeds)), printed)
    return counts


def main() -> int:
    onnxcut, model = (Path(word).absolute() for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        total, found, false = follow_page(onnxcut, model, Path(folder))
    print(f"docs/rockchip.md: {found} of {total} found, {false} false")
    return int(not total or max(total - found, false) > 0.1 * total)


if __name__ == "__main__":
    sys.exit(main())
