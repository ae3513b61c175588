"""Runs the shared judge exports.py with OpenVINO as a further runtime: openvino_exports.py COMMAND MODEL..."""

import sys
from pathlib import Path

import converters
import exports
import runtimes


def openvino(path: Path, _calibration: object) -> converters.Run:
    return converters.openvino(path, path.parent)


if __name__ == "__main__":
    runtimes.RUNTIMES["openvino"] = openvino
    sys.argv[1:1] = ["--runtime", "openvino"]
    sys.exit(exports.main())
