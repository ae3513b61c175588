"""The installed library, which another project builds against as docs/cpp-api.md says, and the archive."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from PIL import Image
from support import ROOT, assert_same_results, code_blocks, op_types, shapes, toy_model

BLOCKS = code_blocks(ROOT / "docs/cpp-api.md")
TOOLS = {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "CMAKE_GENERATOR": "Ninja",
    "CXX": "g++",
}


@pytest.fixture
def build(onnxcut) -> Path:
    folder = onnxcut.binary.parent
    if not (folder / "CMakeCache.txt").exists():
        pytest.skip("the binary has no build folder")
    if "-fsanitize" in (folder / "CMakeCache.txt").read_text():
        pytest.skip("a sanitized library needs a sanitized program")
    if not re.search("^ONNXCUT_SOURCES:PATH=$", (folder / "CMakeCache.txt").read_text(), re.MULTILINE):
        pytest.skip("a static build installs no library, and tests/packages checks its archive")
    return folder


def test_a_project_of_its_own(onnxcut, build):
    folder = onnxcut.folder
    (folder / "build").symlink_to(build)
    (folder / ".env").symlink_to(sys.prefix)
    onnx.save(toy_model(), folder / "model.onnx")

    # The page's snippets become a second program of the example's project.
    project = shutil.copytree(ROOT / "examples/custom_rule", folder / "examples/custom_rule")
    snippets = "".join(f"{{\n{block.text}}}\n" for block in BLOCKS if block.language == "cpp")
    (project / "snippets.cpp").write_text(
        f"#include <onnxcut/onnxcut.h>\nusing namespace onnxcut;\nint main() {{\n{snippets}}}\n"
    )
    with (project / "CMakeLists.txt").open("a") as lists:
        lists.write("add_executable(snippets snippets.cpp)\ntarget_link_libraries(snippets onnxcut::onnxcut)\n")

    script = (
        "".join(block.text for block in BLOCKS if block.language == "sh")
        + "custom/snippets\ninstalled/bin/onnxcut --version\n"
    )
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | TOOLS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    lowered = onnx.load(folder / "lowered.onnx")
    assert not {"LeakyRelu", "Sigmoid"} & set(op_types(lowered))
    assert_same_results(toy_model(), lowered, tolerance=1e-4)
    assert shapes(onnx.load(folder / "heads.onnx").graph.output) == {"boxes": [1, 64, 4], "logits": [1, 64, 3]}
    assert list(shapes(onnx.load(folder / "with_best.onnx").graph.output)) == ["boxes", "scores", "best"]
    assert "2 readers" in done.stdout


def test_the_archive_runs_anywhere_on_its_own_libraries(build, tmp_path):
    install = ["cmake", "--install", build, "--component", "archive", "--prefix", tmp_path / "made"]
    subprocess.run(install, env=os.environ | TOOLS, check=True, capture_output=True)
    program = next((tmp_path / "made").iterdir()).rename(tmp_path / "moved here") / "bin/onnxcut"

    Image.new("RGB", (8, 8), "red").save(tmp_path / "red.webp")
    command = [program, ROOT / "tests/models/tv_retinanet.onnx", "--recipe", "torchvision", "--data", "red.webp"]
    tracing = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": tmp_path / "trace"}
    subprocess.run([*command, "-o", "static.onnx"], cwd=tmp_path, env=tracing, capture_output=True, check=True)
    assert "num_detections" in shapes(onnx.load(tmp_path / "static.onnx").graph.output)
    traces = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
    loaded = [Path(path).resolve() for path in re.findall(r"calling init: (.+)", traces)]
    for library in ("onnxruntime", "leptonica"):
        assert any(library in path.name for path in loaded)
        assert any((program.parents[1] / "licenses" / library).iterdir())
    assert all(path.is_relative_to(tmp_path) or path.parts[1] in ("lib", "lib64", "usr") for path in loaded), loaded


def test_the_command_loads_no_library_from_the_working_folder(onnxcut):
    for name in ("libm.so.6", "libonnx.so", "libstdc++.so.6"):
        (onnxcut.folder / name).write_text("not a library, so the loader would stop here" * 2)
    assert "ONNX Runtime 1." in onnxcut("--version").stdout


def test_the_umbrella_header_has_all():
    umbrella = (ROOT / "include/onnxcut/onnxcut.h").read_text()
    for header in (ROOT / "include").rglob("*.h"):
        assert header.name == "onnxcut.h" or f'"{header.relative_to(ROOT / "include")}"' in umbrella
