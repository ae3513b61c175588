"""The wheel and the archive in dist/, and `pip install git+URL`, as a user gets them. `make accept-packages` runs this."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from support import ROOT

DEBIAN = ROOT / ".env-debian"
# Nothing of the checkout or its environments.
BARE = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
SPLIT = ["split", "detector.onnx", "--target", "rknn", "--emit", "c", "--data", "image.png", "-o", "parts"]
# What every manylinux_2_28 system has.
FROM_THE_SYSTEM = r"lib(c|m|dl|rt|pthread|gcc_s)\.so\.\d|ld-linux.*"


def run(*command, **options) -> str:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_splits_a_detector(folder: Path, *command) -> None:
    """An image as the sample brings in both workers."""
    shutil.copy(ROOT / "examples/d2_mask_rcnn.onnx", folder / "detector.onnx")
    Image.effect_mandelbrot((320, 256), (-2, -1, 1, 1), 50).convert("RGB").save(folder / "image.png")
    assert "verified: " in run(*command, *SPLIT, cwd=folder, env=BARE)
    manifest = json.loads((folder / "parts/parts.json").read_text())
    assert {part["kind"] for part in manifest["parts"]} == {"network", "host"}
    run("gcc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", *manifest["c_sources"], cwd=folder / "parts")


def install(requirement, folder: Path, **options) -> Path:
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", requirement, cwd=folder, **options)
    return folder


@pytest.fixture(scope="module")
def wheel() -> Path:
    (path,) = ROOT.glob("dist/*.whl")
    return path


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory) -> Path:
    return install(wheel, tmp_path_factory.mktemp("with space"))


@pytest.fixture(scope="module")
def package(venv) -> Path:
    return next(venv.glob("lib/python*/site-packages/onnxcut"))


@pytest.fixture(scope="module")
def archive(tmp_path_factory) -> Path:
    (path,) = ROOT.glob("dist/*.tar.gz")
    folder = tmp_path_factory.mktemp("archive")
    run("tar", "-xzf", path, "-C", folder)
    return next(folder.iterdir())


def test_auditwheel_confirms_the_tag(wheel):
    tag = wheel.stem.rpartition("-")[2]
    assert tag.startswith("manylinux_2_28_")
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert f'consistent with the following platform tag: "{tag}"' in report


def test_the_wheel_splits_a_detector(venv, tmp_path):
    (tmp_path / "link").symlink_to(venv / "bin/onnxcut")  # as pipx makes
    assert_splits_a_detector(tmp_path, tmp_path / "link")


def test_the_archive_splits_a_detector(archive, tmp_path):
    assert_splits_a_detector(tmp_path, archive / "bin/onnxcut")


def test_an_install_from_git_splits_a_detector(tmp_path):
    """Of the last commit. The tools go into pip's clone, where ccache knows the paths from `make wheel`."""
    reuse = {"ONNXCUT_TOOLS": ".", "SKBUILD_BUILD_DIR": "build-wheel", "CMAKE_CXX_COMPILER_LAUNCHER": "ccache"}
    requirement = f"git+file://{ROOT}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"
    folder = install(requirement, tmp_path / "venv", env=os.environ | BARE | reuse)
    assert_splits_a_detector(tmp_path, folder / "bin/onnxcut")


@pytest.mark.skipif(not (DEBIAN / ".installed").exists(), reason="making a Debian 11 root needs root")
def test_the_wheel_splits_a_detector_on_debian_11(wheel):
    folder = DEBIAN / "test"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    shutil.copy(wheel, folder)
    inside = ["unshare", "--pid", "--fork", "--mount-proc", f"--root={DEBIAN}", "--wd=/test"]
    assert run(*inside, "getconf", "GNU_LIBC_VERSION", env=BARE) == "glibc 2.31\n"
    python = [*inside, "/opt/python/bin/python"]
    run(*python, "-m", "pip", "install", "--no-index", "--no-deps", "--force-reinstall", wheel.name, env=BARE)
    assert_splits_a_detector(folder, *inside, "/opt/python/bin/onnxcut")
    run(*python, "-c", "import onnxcut; onnxcut.make_static('detector.onnx', 'static.onnx')", env=BARE)


def test_the_python_tests_pass_on_the_wheel(package, tmp_path):
    (tmp_path / "onnxcut").symlink_to(package)
    run(sys.executable, "-m", "pytest", "-q", "tests/python", cwd=ROOT, env=os.environ | {"PYTHONPATH": str(tmp_path)})


def test_the_extension_exports_one_symbol(package):
    assert run("nm", "--dynamic", "--defined-only", "--just-symbols", *package.glob("_core*.so")).split() == [
        "PyInit__core"
    ]


@pytest.mark.parametrize("kind", ["package", "archive"])
def test_the_binaries_ask_little_of_the_system(kind, request):
    folder = request.getfixturevalue(kind)
    front_ends = [folder / "bin/onnxcut", *folder.glob("_core*.so")]
    for binary in [*front_ends, *folder.glob("lib/*")]:
        facts = run("readelf", "--wide", "--dynamic", "--notes", "--version-info", binary)
        assert not re.search("ISA needed:.*x86-64-v", facts), binary
        assert all(int(minor) <= 28 for minor in re.findall(r"GLIBC_2\.(\d+)", facts)), binary
        assert re.search(r"runpath: \[\$ORIGIN[/.a-z]*\]", facts), binary
        if binary in front_ends:
            needed = re.findall(r"Shared library: \[(.+)\]", facts)
            bundled = {name for name in needed if not re.fullmatch(FROM_THE_SYSTEM, name)}
            assert bundled == {"libminiz.so.3"} | ({"libmimalloc.so.3"} if binary == front_ends[0] else set())


@pytest.mark.parametrize("kind", ["package", "archive"])
def test_all_that_is_bundled_has_its_licence(kind, request):
    folder = request.getfixturevalue(kind)
    texts = {path.parent.name for path in folder.glob("licenses/*/*") if path.name != "PACKAGE"}
    assert texts >= {
        "cli11",
        "nlohmann_json",
        "libabseil",
        "libonnx",
        "libprotobuf",
        "utf8_range",
        "re2",
        "spdlog",
        "fmt",
        "onnxruntime",
    }
    assert ("nanobind" in texts) == (kind == "package")
    assert {"COPYING3", "RUNTIME.LIBRARY.EXCEPTION"} <= set(os.listdir(folder / "licenses/libstdcxx"))
    packages = [json.loads(path.read_bytes()) for path in ROOT.glob(".env/conda-meta/*.json")]
    owners = {name: package["name"] for package in packages for name in package["files"]}
    for library in folder.glob("lib/lib*.so.*"):
        assert owners[f"lib/{library.name}"] in texts
