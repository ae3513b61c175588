"""Another project builds against the installed library, as docs/cpp-api.md says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from support import ROOT, assert_same_results, code_blocks, op_types, shapes, toy_model

BLOCKS = code_blocks(ROOT / "docs/cpp-api.md")


def test_a_project_of_its_own(onnxcut):
    folder, build = onnxcut.folder, onnxcut.binary.parent
    if not (build / "CMakeCache.txt").exists():
        pytest.skip("the binary has no build folder")
    cache = (build / "CMakeCache.txt").read_text()
    if "-fsanitize" in cache:
        pytest.skip("a sanitized library needs a sanitized program")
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
    tools = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "CMAKE_GENERATOR": "Ninja",
        "CXX": "g++",
    }
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | tools, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    lowered = onnx.load(folder / "lowered.onnx")
    assert not {"LeakyRelu", "Sigmoid"} & set(op_types(lowered))
    assert_same_results(toy_model(), lowered, tolerance=1e-4)
    assert shapes(onnx.load(folder / "heads.onnx").graph.output) == {"boxes": [1, 64, 4], "logits": [1, 64, 3]}
    assert list(shapes(onnx.load(folder / "with_best.onnx").graph.output)) == ["boxes", "scores", "best"]
    assert "2 readers" in done.stdout


def test_the_umbrella_header_has_all_and_shows_no_other_library():
    umbrella = (ROOT / "include/onnxcut/onnxcut.h").read_text()
    for header in (ROOT / "include").rglob("*.h"):
        assert header.name == "onnxcut.h" or f'"{header.relative_to(ROOT / "include")}"' in umbrella
        for included in re.findall(r"#include (.+)", header.read_text()):
            assert re.fullmatch(r'<\w+>|"onnxcut/.+"', included), f"{header.name} includes {included}"
