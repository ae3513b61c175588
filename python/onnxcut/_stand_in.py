"""Puts onnxcut in the place of onnxsim and onnxslim, for programs whose source cannot be changed."""

import atexit
import functools
import os
import sys
from importlib import import_module
from pathlib import Path

# The releases whose calls are followed.
_RELEASES = {"onnxsim": "0.8.1", "onnxslim": "0.1.99"}


@functools.cache
def stand_in() -> None:
    """From now on, this process gets onnxcut for `import onnxsim`, `import onnxslim` and the command `onnxsim`.

    Both also count as installed, since exporters look that up first. So call it before importing an exporter.
    """
    import shlex
    import shutil
    import tempfile

    folder = Path(tempfile.mkdtemp(prefix="onnxcut-"))
    owner = os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
    for name, release in _RELEASES.items():
        sys.modules[name] = import_module(f"onnxcut.{name}")
        (record := folder / f"{name}-{release}.dist-info").mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}\n")
    sys.path.append(str(folder))

    start = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r}); from onnxcut.onnxsim import main"
    command = folder / "onnxsim"
    command.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", start + "; sys.exit(main())"])} "$@"\n')
    command.chmod(0o700)
    os.environ["PATH"] = os.pathsep.join([str(folder), os.environ.get("PATH", os.defpath)])
