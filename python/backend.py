"""Builds the wheel with scikit-build-core, after installing the compiler and the libraries that pip cannot.

They go into a temporary folder. If $ONNXCUT_TOOLS names a folder, its .env/ and .env-sources/ are used and kept.
"""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist

# Without prepare_metadata_for_build_wheel, which would need CMake before it is installed, pip reads the wheel itself.
__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist"]

ROOT = Path(__file__).resolve().parents[1]
ONLY_FOR_DEVELOPMENT = {"gtest", "gmock", "clang-tools", "clang-22", "graphviz", "python", "pip"}
# The glibc of the sysroot in environment.yml.
PLATFORM = f"manylinux_2_28_{platform.machine()}"


def activate_tools(folder: Path) -> None:
    sys.path.insert(0, str(ROOT / "scripts"))
    from fetch_sources import fetch
    from install_env import install

    prefix, sources = folder / ".env", folder / ".env-sources"
    if not prefix.exists():
        install(ROOT / "environment.yml", prefix, leave_out=ONLY_FOR_DEVELOPMENT)
    os.environ["PATH"] = f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
    if not sources.exists():
        fetch(sources)
    os.environ.update(CXX=str(prefix / "bin/g++"), CMAKE_PREFIX_PATH=str(prefix), ONNXCUT_SOURCES=str(sources))
    os.environ.update(CMAKE_EXECUTABLE=str(prefix / "bin/cmake"), CMAKE_GENERATOR="Ninja")
    os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    if sys.platform != "linux":
        raise SystemExit("onnxcut's wheel can be built only on Linux; see docs/installing.md")
    with tempfile.TemporaryDirectory() as scratch:
        activate_tools(Path(os.environ.get("ONNXCUT_TOOLS") or scratch).resolve())
        untagged = build.build_wheel(scratch, config_settings, metadata_directory)
        # auditwheel gives the tag, and fails if any binary needs more of the system than the tag allows.
        options = ["--plat", PLATFORM, "--only-plat", "--wheel-dir", wheel_directory]
        subprocess.run([sys.executable, "-m", "auditwheel", "repair", *options, Path(scratch, untagged)], check=True)
        return f"{untagged.rpartition('-')[0]}-{PLATFORM}.whl"
