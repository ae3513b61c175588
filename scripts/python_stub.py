"""Writes the typed stub of the extension that `import onnxcut` finds: python_stub.py FILE."""

import sys
from importlib import import_module, util
from pathlib import Path

from nanobind.stubgen import StubGen

# Import the extension without running __init__.py, which would wrap its methods.
package = util.find_spec("onnxcut")
assert package
sys.modules["onnxcut"] = util.module_from_spec(package)
core = import_module("onnxcut._core")
generator = StubGen(core, quiet=True)
generator.put(core)
Path(sys.argv[1]).write_text(
    "# Written by scripts/python_stub.py.\n" + generator.get().replace("os.PathLike", "os.PathLike[str]")
)
