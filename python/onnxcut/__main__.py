"""`python -m onnxcut` is the onnxcut command."""

import os
import sys
from pathlib import Path

os.execv(Path(__file__).parent / "bin/onnxcut", ["onnxcut", *sys.argv[1:]])
