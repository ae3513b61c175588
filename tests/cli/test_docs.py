"""Runs the examples of the README, docs/ and examples/README.md, each page in a folder of its own.

The folder has examples/, recipes/, tests/ and build/onnxcut, the toy model as model.onnx, the example export as
detector.onnx, and the stand-ins that the fixture `folder` makes. A comment on the line before a block says more:
<!-- save: NAME --> writes the block to a file, and <!-- status: 1 --> expects that exit status.

- A `json` block must parse. A recipe or a step must run on the toy model, the detector or its static form.
- Each line of a `sh` or `console` block is run by bash; where some start with "$ ", only those. Commands that build,
  install or convert are not run here: a `make` target must exist, and test_install.py runs docs/cpp-api.md.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import decoders
import numpy as np
import onnx
import pytest
import stand_in_heads
from support import ROOT, code_blocks, random_feeds, run, toy_model
from test_family_recipes import YOLOV8, yolox

PAGES = [
    path for path in (ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))) if path.exists()
]
INSTALLERS = {"make", "git", "cd", "pip", "cmake", "ctest", "tar", "onnx2tf", "trtexec", "ovc"}


@pytest.fixture
def folder(onnxcut):
    for name in ("examples", "recipes", "tests"):
        (onnxcut.folder / name).symlink_to(ROOT / name)
    (onnxcut.folder / "build").mkdir()
    (onnxcut.folder / "build/onnxcut").symlink_to(onnxcut.binary)
    for name in ("detector.onnx", "mask_rcnn.onnx"):
        shutil.copy(ROOT / "examples/d2_mask_rcnn.onnx", onnxcut.folder / name)
    toy = toy_model()
    for name, model in {
        "model": toy,
        "model.cut": toy,
        "yolov8n": YOLOV8[None],
        "yolo11n": YOLOV8[None],
        "best": stand_in_heads.yolov8(),
        "yolox": yolox("Sigmoid"),
        "custom": '<ir_version: 8, opset_import: ["" : 17, "acme" : 1]> g (float[1,2,4,4] x) => (y) { y = acme.Pool(x) }',
        "decoder": decoders.decoder(),
        "merged": decoders.merged_decoder(),
    }.items():
        onnxcut.save(model, f"{name}.onnx")
    feeds = random_feeds(toy, 0)
    np.save(onnxcut.folder / "input.npy", feeds["image"])
    np.savez(onnxcut.folder / "lite.npz", **run(toy, feeds))
    return onnxcut.folder


def run_json(onnxcut, text):
    data = json.loads(re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE))
    is_recipe = "steps" in data and "before" not in data
    if "step" not in data and not is_recipe:
        return
    (onnxcut.folder / "block.json").write_text(text if is_recipe else f'{{"steps": [{text}]}}')
    errors = []
    for model in (
        ["model.onnx", "--dim", "batch=1"],
        ["model.onnx"],
        ["detector.onnx"],
        ["custom.onnx"],
        ["static.onnx"],
    ):
        if model == ["static.onnx"]:
            onnxcut("detector.onnx", "--static", "--no-verify", "-o", "static.onnx")
        if onnxcut(*model, "--recipe", "block.json", "--no-verify", "-o", "block.onnx", status=None).status == 0:
            return onnx.checker.check_model(onnxcut.folder / "block.onnx", full_check=True)
        errors.append(onnxcut.last.stderr)
    pytest.fail(text + "".join(errors))


def run_shell(folder, block):
    lines = block.text.replace("\\\n", " ").splitlines()
    lines = [line[2:] for line in lines if line.startswith("$ ")] or lines
    path = os.pathsep.join([str(folder / "build"), str(Path(sys.executable).parent), os.environ["PATH"]])
    for line in lines:
        words = shlex.split(line, comments=True)
        if words[:1] == ["make"]:
            targets = [word for word in words[1:] if re.fullmatch(r"[a-z][a-z-]*", word)]
            assert all(f"\n{target}:" in (ROOT / "Makefile").read_text() for target in targets), line
        if not words or words[0] in INSTALLERS:
            continue
        if not shutil.which("dot", path=path):
            line = re.sub(r"(--draw \S+)\.(svg|png)", r"\1.dot", line)
        done = subprocess.run(
            ["bash", "-c", line], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == int(block.notes.get("status", 0)), f"{line}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name != "cpp-api.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_examples_run(onnxcut, folder, page):
    for block in code_blocks(page):
        if "save" in block.notes:
            (folder / block.notes["save"]).write_text(block.text)
        if block.language in ("json", "jsonc"):
            run_json(onnxcut, block.text)
        if block.language in ("sh", "bash", "shell", "console"):
            run_shell(folder, block)


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\(([^)#:]+)[)#]", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
