"""Installs a conda environment file into a folder, without conda: install_env.py FILE FOLDER."""

import asyncio
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

import rattler
import yaml


async def install_conda_packages(channels: list[str], specs: list[str], folder: Path) -> None:
    records = await rattler.solve(channels, specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=folder, show_progress=sys.stderr.isatty())


def install(environment_file: Path, folder: Path, leave_out: Collection[str] = ()) -> None:
    environment = yaml.safe_load(environment_file.read_text(encoding="utf-8"))
    entries = environment["dependencies"]
    conda_specs = [entry for entry in entries if isinstance(entry, str) and entry.split("=")[0] not in leave_out]
    pip_specs = [spec for entry in entries if isinstance(entry, dict) for spec in entry["pip"]]
    asyncio.run(install_conda_packages(environment["channels"], conda_specs, folder))
    if pip_specs and "pip" not in leave_out:
        subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "--quiet", *pip_specs], check=True)


if __name__ == "__main__":
    install(Path(sys.argv[1]), Path(sys.argv[2]).absolute())
