"""`make python` puts this beside a package that has shared libraries; the wheel needs none of it.

A process has one libstdc++.so.6. NumPy would load the system's, which may be too old for the extension.
"""

import ctypes
from pathlib import Path

if (library := Path(__file__).parent / "onnxcut/lib/libstdc++.so.6").exists():
    ctypes.CDLL(str(library))
