#!/usr/bin/env python3
"""The wheel's `onnxcut` command. It starts the program inside the package, without taking the time to import that."""

import os
import sys
from importlib.machinery import PathFinder

package = PathFinder.find_spec("onnxcut")
assert package and package.origin
os.execv(os.path.join(os.path.dirname(package.origin), "bin/onnxcut"), sys.argv)
