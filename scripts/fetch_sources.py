"""Fetches the sources that cmake/static_libraries.cmake compiles: fetch_sources.py FOLDER.

It uses pip, the only package client that every build has. ONNX's wheel contains its C++ sources, and gRPC's source
distributions contain Abseil, protobuf and RE2. The versions of ONNX and protobuf must match environment.yml, because the
build uses that environment's protoc.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ONNX = "1.22.0"
GRPC = "1.85.1"


def unpack(name: str, version: str, scratch: Path, *options: str) -> Path:
    folder = scratch / name
    download = ["download", "--quiet", "--no-deps", "--dest", str(folder), *options, f"{name}=={version}"]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    (archive,) = folder.iterdir()
    if archive.suffix == ".whl":
        shutil.unpack_archive(archive, folder, "zip")
        return folder
    subprocess.run(["tar", "-xzf", archive, "-C", folder, "--strip-components=1", "--no-same-owner"], check=True)
    return folder


def fetch(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        onnx = unpack("onnx", ONNX, Path(scratch), "--only-binary=:all:", "--python-version=3.12")
        tools = unpack("grpcio-tools", GRPC, Path(scratch), "--no-binary=grpcio-tools")
        grpc = unpack("grpcio", GRPC, Path(scratch), "--no-binary=grpcio")
        for source, target in [
            (onnx / "onnx", "onnx/onnx"),
            (tools / "third_party/abseil-cpp", "abseil"),
            (tools / "third_party/protobuf", "protobuf"),
            (grpc / "third_party/re2", "re2"),
        ]:
            shutil.rmtree(folder / target, ignore_errors=True)
            shutil.copytree(
                source, folder / target, ignore=shutil.ignore_patterns("backend", "*.so"), copy_function=shutil.copy
            )
        shutil.copy(onnx / f"onnx-{ONNX}.dist-info/licenses/NOTICE", folder / "onnx")
        (folder / "onnx/version.txt").write_text(ONNX)
        used_by_protobuf = re.findall(r"absl/[\w/]+(?<!_win)\.cc", (tools / "protoc_lib_deps.py").read_text())
        (folder / "abseil/sources.txt").write_text("\n".join(used_by_protobuf))


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
