"""Builds the C of `split --emit c` into a program, and runs its functions beside ONNX Runtime.

$ONNXCUT_CC names another compiler with its flags, and $ONNXCUT_EMULATOR what runs its programs, such as qemu-arm.
"""

import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
from harness import Runner

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror"]
SANITIZED = "gcc -O1 -fsanitize=address,undefined,float-cast-overflow,bounds-strict -fno-sanitize-recover=all"

# Every tensor and the workspace get a block of their exact size, full of garbage, so that the sanitizer sees their ends.
MAIN = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "%s"
static void *garbage(size_t bytes) { return memset(malloc(bytes), 0xa5, bytes); }
int main(int count, char **words) {
  const int part = atoi(words[count - 1]), runs = atoi(words[count - 2]);
%s
  return 0;
}
"""


def byte_size(tensor):
    return int(np.prod(tensor["shape"], dtype=np.int64)) * np.dtype(tensor["type"]).itemsize


def calls_of(number, part):
    function, inputs, outputs = part["c_function"], part["c_inputs"], part["c_outputs"]
    lines = [f"{function}_inputs in;", f"{function}_outputs out;", "memset(&in, 0, sizeof in);"]
    lines += [f"void *workspace = garbage({function.upper()}_WORKSPACE_BYTES);"]
    lines += [f"in.{one['field']} = garbage({byte_size(one)});" for one in inputs]
    lines += [f"out.{one['field']} = garbage({byte_size(one)});" for one in outputs]
    lines += ["for (int run = 0; run < runs; ++run) {"]
    lines += [
        f"if (fread((void *)in.{x['field']}, 1, {byte_size(x)}, stdin) != {byte_size(x)}) abort();" for x in inputs
    ]
    lines += [f"{function}(&in, &out, workspace);"]
    lines += [f"fwrite(out.{one['field']}, 1, {byte_size(one)}, stdout);" for one in outputs]
    return f"if (part == {number}) {{\n" + "\n".join(lines) + "\n}}\n"


def call(words, folder, given=None):
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(words, cwd=folder, input=given, capture_output=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[:3000]
    return done.stdout


class Parts:
    """A folder that `split` has written."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.manifest = json.loads((folder / "parts.json").read_text())
        self.parts = self.manifest["parts"]
        self.models = [onnx.load(folder / part["file"]) for part in self.parts]
        self.runners = [Runner(model) for model in self.models]
        self.is_built = False

    @property
    def source(self):
        return (self.folder / self.manifest["c_sources"][0]).read_text()

    def build(self):
        calls = "".join(calls_of(number, part) for number, part in enumerate(self.parts) if "c_function" in part)
        (self.folder / "main.c").write_text(MAIN % (self.manifest["c_header"], calls))
        compiler = shlex.split(os.environ.get("ONNXCUT_CC", SANITIZED))
        call([*compiler, "-std=c99", *STRICT, "main.c", *self.manifest["c_sources"], "-lm", "-o", "main"], self.folder)
        self.is_built = True

    def run_onnx(self, number, tensors):
        return self.runners[number](
            {x["name"]: tensors[x["name"]].reshape(x["shape"]) for x in self.parts[number]["inputs"]}
        )

    def run_c(self, number, runs):
        """One process and one workspace for all runs. A scale is given under the key (name, "scale")."""
        if not self.is_built:
            self.build()
        part = self.parts[number]
        keys = [((x["name"], x["holds"]) if "holds" in x else x["name"], x["type"]) for x in part["c_inputs"]]
        given = b"".join(np.asarray(tensors[key], dtype).tobytes() for tensors in runs for key, dtype in keys)
        emulator = shlex.split(os.environ.get("ONNXCUT_EMULATOR", ""))
        stream, results = memoryview(call([*emulator, "./main", str(len(runs)), str(number)], self.folder, given)), []
        for _ in runs:
            results.append({})
            for output in part["c_outputs"]:
                size = byte_size(output)
                results[-1][output["name"]] = np.frombuffer(stream[:size], output["type"]).reshape(output["shape"])
                stream = stream[size:]
        return results

    def run(self, feeds, as_c=False):
        """All tensors that enter or leave any part."""
        for number, part in enumerate(self.parts):
            in_c = as_c and part["kind"] == "host"
            feeds = feeds | (self.run_c(number, [feeds])[0] if in_c else self.run_onnx(number, feeds))
        return feeds

    def assert_c_equals_onnx(self, number, runs, tolerance=1e-5, given_to_c=None):
        """Returns the outputs of each run."""
        results = self.run_c(number, given_to_c or runs)
        for index, (tensors, actual) in enumerate(zip(runs, results, strict=True)):
            for name, expected in self.run_onnx(number, tensors).items():
                message = f"run {index}, {name}"
                if expected.dtype.kind == "f":
                    np.testing.assert_allclose(
                        actual[name], expected, tolerance, tolerance, err_msg=message, strict=True
                    )
                else:
                    np.testing.assert_array_equal(actual[name], expected, err_msg=message, strict=True)
        return results


def split(onnxcut, model, *flags, name="model.onnx"):
    onnxcut("split", onnxcut.save(model, name), "-o", "parts", *flags)
    return Parts(onnxcut.folder / "parts")
