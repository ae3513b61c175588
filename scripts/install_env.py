"""Installs a conda environment file into a folder, without conda: install_env.py FILE FOLDER.

The extra key `runtime-wheel` names a release of ONNX Runtime, whose library goes to lib/onnxruntime-wheel.
"""

import asyncio
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

import rattler
import yaml


async def install_conda_packages(channels: list[str], specs: list[str], folder: Path) -> None:
    records = await rattler.solve(channels, specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=folder, show_progress=sys.stderr.isatty())


def install_runtime(requirement: str, folder: Path) -> None:
    """Takes the self-contained C library and its licenses out of the wheel. They are the same for every Python."""
    target = folder / "lib/onnxruntime-wheel"
    (target / "licenses").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--python-version=3.12"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, "--target", scratch, requirement], check=True)
        package = Path(scratch, "onnxruntime")
        (library,) = package.glob("capi/libonnxruntime.so.*")
        shutil.copy(library, target / "libonnxruntime.so")
        for name in ("LICENSE", "ThirdPartyNotices.txt"):
            shutil.copy(package / name, target / "licenses")


def install(environment_file: Path, folder: Path, leave_out: Collection[str] = ()) -> None:
    environment = yaml.safe_load(environment_file.read_text(encoding="utf-8"))
    entries = environment["dependencies"]
    conda_specs = [entry for entry in entries if isinstance(entry, str) and entry.split("=")[0] not in leave_out]
    pip_specs = [spec for entry in entries if isinstance(entry, dict) for spec in entry["pip"]]
    asyncio.run(install_conda_packages(environment["channels"], conda_specs, folder))
    if "runtime-wheel" in environment:
        install_runtime(environment["runtime-wheel"], folder)
    if pip_specs and "pip" not in leave_out:
        subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "--quiet", *pip_specs], check=True)


if __name__ == "__main__":
    install(Path(sys.argv[1]), Path(sys.argv[2]).absolute())
