"""Makes a relocatable folder: bundle.py FOLDER WORKERS PROGRAM [EXTENSION].

WORKERS is the folder of the worker programs and of the ONNX Runtime that one of them loads. The shared libraries that
any of these load from a conda environment are copied in, with the licenses of every copied or compiled-in library.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# The conda packages of the libraries that are header-only, or that may be linked statically.
COMPILED_IN = {
    "cli11",
    "nlohmann_json",
    "libabseil",
    "libonnx",
    "libprotobuf",
    "re2",
    "spdlog",
    "fmt",
    "libgcc",
    "libstdcxx",
}
# GCC's packages have only their exception to the GPL. This package comes with the compiler, and has the GPL itself.
PACKAGE_WITH_GPL = "binutils_impl"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(*binaries: Path) -> dict[str, Path]:
    """The conda libraries that these binaries load, keyed by soname."""
    found = re.findall(r"^\t(\S+) => (.+) \(0x", output_of("ldd", *binaries), re.MULTILINE)
    paths = {name: Path(path).resolve() for name, path in found}
    return {name: path for name, path in paths.items() if (path.parents[1] / "conda-meta").is_dir()}


def license_folder(package: dict[str, Any]) -> Path:
    return Path(package["extracted_package_dir"], "info/licenses")


def copy_licenses(prefix: Path, libraries: list[Path], folder: Path) -> None:
    packages = [json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json")]
    files = {f"lib/{path.name}" for path in libraries}
    for package in packages:
        is_copied = not files.isdisjoint(package["files"])
        if not is_copied and package["name"] not in COMPILED_IN:
            continue
        texts = [path for path in license_folder(package).rglob("*") if path.is_file()]
        texts += [prefix / name for name in package["files"] if re.search(r"^share/licenses/|/README\.ijg$", name)]
        if not texts:
            sys.exit(f"{license_folder(package)} is gone; delete {prefix} and install it again")
        if package["license"].startswith("GPL-3.0"):
            texts += [license_folder(one) / "COPYING3" for one in packages if one["name"].startswith(PACKAGE_WITH_GPL)]
        target = folder / package["name"]
        target.mkdir(parents=True, exist_ok=True)
        origin = f" {package['version']}, from conda-forge" if is_copied else ", compiled in"
        (target / "PACKAGE").write_text(f"{package['name']}{origin}: {package['license']}\n")
        for text in texts:
            is_nested = text.is_relative_to(license_folder(package))
            shutil.copy(text, target / ("-".join(text.relative_to(license_folder(package)).parts) if is_nested else ""))


def bundle(folder: Path, worker_folder: Path, program: Path, *extensions: Path) -> None:
    workers = {path.name: path.resolve() for path in worker_folder.iterdir()}
    libraries = libraries_of(program, *extensions, *workers.values())
    # Every Linux has these two. ONNX Runtime and the image libraries work with any supported system's libstdc++.
    libraries.pop("libgcc_s.so.1", None)
    if "libstdc++.so.6" not in libraries_of(program):
        libraries.pop("libstdc++.so.6", None)
    copies = {folder / "lib" / name: path for name, path in (libraries | workers).items()}
    copies |= {folder / "bin" / program.name: program} | {folder / path.name: path for path in extensions}

    def copy(target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        output_of("strip", "--strip-unneeded", copies[target], "-o", target)
        target.chmod(0o755)
        output_of("patchelf", "--set-rpath", f"$ORIGIN/{os.path.relpath(folder / 'lib', target.parent)}", target)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(copy, copies))
    runtime = workers["libonnxruntime.so"]
    wheel_licenses = runtime.parent / "licenses"
    copied = [*libraries.values(), *([] if wheel_licenses.is_dir() else [runtime])]
    for prefix in {path.parents[1] for path in libraries.values()}:
        copy_licenses(prefix, copied, folder / "licenses")
    if wheel_licenses.is_dir():
        shutil.copytree(wheel_licenses, folder / "licenses/onnxruntime", dirs_exist_ok=True)


if __name__ == "__main__":
    bundle(*map(Path, sys.argv[1:]))
