"""ONNX Runtime lives in a child process: what ends or stalls it must not end or stall onnxcut."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import ROOT, constant, op_types

ENDLESS = """g (float[2] x) => (float[2] y) <int64 count = {1000000000000}, bool yes = {1}> {
  y = Loop<body = b (int64 i, bool go, float[2] v) => (bool on, float[2] u) { on = Identity(go) u = Tanh(v) }>(count, yes, x)
}"""
# The processor traps on the least integer divided by -1.
DIVISION = "g (int32[1] a, int32[1] b) => (int32[1] y) { y = Div(a, b) }"
LEAST = -(2**31)


def state_of(process: int) -> list[str]:
    """The fields of /proc/N/stat after the name, or none where the process has gone."""
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def eventually(condition):
    for _ in range(3000):
        if result := condition():
            return result
        time.sleep(0.01)
    pytest.fail("it never happened")


def start_endless_run(onnxcut) -> tuple[subprocess.Popen, int]:
    """The command and its worker, once that is busy."""
    model = onnxcut.save(ENDLESS)
    command = subprocess.Popen(
        [onnxcut.binary, "compare", model, model],
        cwd=onnxcut.folder,
        env=os.environ | {"ONNXCUT_LIMIT_FACTOR": "100"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def busy_worker():
        states = {int(path.name): state_of(int(path.name)) for path in Path("/proc").glob("[0-9]*")}
        return next((n for n, s in states.items() if s and int(s[1]) == command.pid and int(s[11]) > 40), None)

    return command, eventually(busy_worker)


def test_a_crash_is_a_reason(onnxcut):
    command, worker = start_endless_run(onnxcut)
    # Each further run starts a new worker, which gets the same treatment.
    while command.poll() is None:
        for path in Path("/proc").glob("[0-9]*"):
            state = state_of(int(path.name))
            if state and int(state[1]) == command.pid and int(state[11]) > 20:
                os.kill(int(path.name), signal.SIGSEGV)
        time.sleep(0.02)
    assert command.returncode == 1
    assert "it crashed (segmentation fault)" in command.stdout.read()
    assert not state_of(worker)


def test_a_hang_ends_at_the_limit(onnxcut, monkeypatch):
    monkeypatch.setenv("ONNXCUT_LIMIT_FACTOR", "0.1")
    model = onnxcut.save(ENDLESS)
    said = onnxcut("compare", model, model, status=1)
    assert "did not finish within the limit of 1 s" in said.stdout + said.stderr


def test_a_runaway_allocation_ends_at_the_limit(onnxcut):
    model = onnxcut.save("""g (float[1] x, int64[1] size) => (float y) {
      many = Expand(x, size)
      y = ReduceMax<keepdims=0>(many)
    }""")
    np.savez(onnxcut.folder / "huge.npz", x=np.ones(1, "f"), size=[400_000_000])
    said = onnxcut("compare", model, model, "--data", "huge.npz", status=1)
    assert "out of memory, with a limit of 1000 MB" in said.stdout + said.stderr


def test_a_result_that_alone_passes_the_memory_limit_is_not_called_different(onnxcut):
    """The padded form has a row for each element, where the original has one for each above the threshold."""
    model = """g (float[4000] x) => (float[?] y) <float t = {1e6}, int64[1] one = {1}, int64[2] wide = {1, 100000}> {
      k = Greater(x, t)  few = Compress(x, k)  column = Unsqueeze(few, one)  many = Expand(column, wide)
      sorted, places = TopK(many, one)  y = Squeeze(sorted, one)
    }"""
    onnxcut.apply(model, "--static")
    assert re.search("not verified.*out of memory", onnxcut.last.stdout)
    assert "not verified" in onnxcut.refuses(model, "--static", "--verify", status=1)


def test_the_memory_limit_grows_with_the_input(onnxcut, monkeypatch):
    monkeypatch.setenv("ONNXCUT_LIMIT_FACTOR", "0.1")
    model = onnxcut.save("""g (float[n] x, int64[2] size) => (float y) {
      many = Expand(x, size)
      y = ReduceMax<keepdims=0>(many)
    }""")
    for length, status in ((4, 1), (1_000_000, 0)):
        np.savez(onnxcut.folder / "in.npz", x=np.ones(length, "f"), size=[32_000_000 // length, length])
        onnxcut("compare", model, model, "--data", "in.npz", status=status)


def test_a_bad_limit_factor_is_named(onnxcut, monkeypatch):
    monkeypatch.setenv("ONNXCUT_LIMIT_FACTOR", "lots")
    model = onnxcut.save(DIVISION)
    assert "ONNXCUT_LIMIT_FACTOR must be a positive number" in onnxcut("compare", model, model, status=2).stderr


def test_a_node_that_crashes_stays_and_the_next_is_folded(onnxcut):
    result = onnxcut.apply(f"""g () => (int32[1] y, float[1] z) <int32[1] a = {{{LEAST}}}, int32[1] b = {{-1}}, float[1] c = {{9}}> {{
      y = Div(a, b)
      z = Sqrt(c)
    }}""")
    assert op_types(result) == ["Div"]
    assert constant(result, "z") == 3


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_worker_ends_with_the_command(onnxcut, ending):
    command, worker = start_endless_run(onnxcut)
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if ending == signal.SIGINT else os.kill)(command.pid, ending)
    assert command.wait() == -ending
    eventually(lambda: state_of(worker)[:1] in ([], ["Z"]))


def test_libraries_are_loaded_on_first_need(onnxcut, monkeypatch):
    def loaded(*words):
        for path in onnxcut.folder.glob("log.*"):
            path.unlink()
        onnxcut(*words)
        return "".join(path.read_text() for path in onnxcut.folder.glob("log.*"))

    model = onnxcut.save("g (float[2] x) => (float[2] y) { a = Identity(x) y = Relu(a) }")
    monkeypatch.setenv("LD_DEBUG", "files")
    monkeypatch.setenv("LD_DEBUG_OUTPUT", str(onnxcut.folder / "log"))
    assert not re.search("libonnxruntime|leptonica|libpng", loaded(model, "-o", "out.onnx"))
    assert "libonnxruntime" in loaded(model, "-o", "out.onnx", "--verify")


def test_the_runtime_is_the_pinned_one_and_keeps_no_telemetry(onnxcut, monkeypatch):
    """With telemetry on, it would store an identifier and a queue of events under the home folder."""
    home = onnxcut.folder / "home"
    home.mkdir()
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    pinned = re.search(r"runtime-wheel: onnxruntime==(\S+)", (ROOT / "environment.yml").read_text())[1]
    assert pinned in onnxcut("--version").stdout
    onnxcut.apply("g (float[2] x) => (float[2] y) { a = Identity(x) y = Relu(a) }", "--verify")
    assert not list(home.iterdir())


TYPES = {
    name: number
    for name, number in onnx.TensorProto.DataType.items()
    if name not in ("UNDEFINED", "FLOAT", "STRING", "COMPLEX64", "COMPLEX128") and not name.startswith("FLOAT6")
}


@pytest.mark.parametrize("name", TYPES)
def test_every_type_is_folded_as_itself(onnxcut, name):
    """Into the type and out of it. The values are exact in it, and an odd count leaves spare bits in packed types."""
    values = {"BOOL": [1, 0, 1], "INT2": [-2, -1, 1], "UINT2": [3, 2, 1], "FLOAT8E8M0": [0.5, 1, 4]}.get(name)
    values = np.array(values or ([1, 2, 4] if name.startswith("U") else [-1, 2, 4]), np.float32)
    narrow = values.astype(onnx.helper.tensor_dtype_to_np_dtype(TYPES[name]))
    text = f"""<ir_version: 13, opset_import: ["" : 25]>
    g () => ({name.lower()}[3] into, float[3] back) {{ into = Cast<to={TYPES[name]}>(wide)  back = Cast<to=1>(narrow) }}"""
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (values, narrow), ("wide", "narrow")))
    result = onnxcut.apply(model)
    if name == "FLOAT4E2M1":  # The runtime has no kernel for it.
        assert op_types(result) == ["Cast", "Cast"]
        return
    assert not op_types(result)
    stored = next(tensor for tensor in result.graph.initializer if tensor.name == "into")
    assert (stored.data_type, stored.raw_data) == (TYPES[name], onnx.numpy_helper.from_array(narrow).raw_data)
    np.testing.assert_array_equal(constant(result, "back"), values)
