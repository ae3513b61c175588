"""Builds the wheel with scikit-build-core, after installing the compiler and the libraries that pip cannot.

They go into a temporary folder, unless $ONNXCUT_ENV names an environment that was made from environment.yml.
"""

import os
import sys
import tempfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist, prepare_metadata_for_build_wheel

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "prepare_metadata_for_build_wheel"]

ROOT = Path(__file__).resolve().parents[1]
ONLY_FOR_DEVELOPMENT = {"gtest", "gmock", "clang-tools", "python", "pip"}


def install_environment(folder: Path) -> Path:
    sys.path.insert(0, str(ROOT / "scripts"))
    from install_env import install

    install(ROOT / "environment.yml", folder, leave_out=ONLY_FOR_DEVELOPMENT)
    return folder


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(os.environ.get("ONNXCUT_ENV") or install_environment(Path(scratch) / "env")).resolve()
        os.environ["PATH"] = f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
        os.environ.update(CXX=str(prefix / "bin/g++"), CMAKE_PREFIX_PATH=str(prefix))
        os.environ.update(CMAKE_EXECUTABLE=str(prefix / "bin/cmake"), CMAKE_GENERATOR="Ninja")
        os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
        return str(build.build_wheel(wheel_directory, config_settings, metadata_directory))
