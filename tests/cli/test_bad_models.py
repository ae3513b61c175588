"""A bad file gets one line that names the cause, exit status 2, and no output."""

import gzip
import io
import os
import pickle
import resource
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import ROOT, op_types, parse

GOOD = (ROOT / "examples/d2_mask_rcnn.onnx").read_bytes()
ADD = "g (float[2] x) => (float[2] y) { y = Add(x, w) }"


def zipped(name: str) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"contents")
    return buffer.getvalue()


def assert_refused(onnxcut, model, cause: str) -> None:
    message = onnxcut.refuses(model)
    assert cause in message
    assert message.count("\n") == 1


FILES = {
    "is empty": b"",
    "cut off after 1000000 bytes": GOOD[:1_000_000],
    "may be cut off": GOOD[: GOOD.rindex(b"B\x02\x10")],
    "corrupt": GOOD[:40] + b"\xff" * 50 + GOOD[90:],
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "HTML page": b"\xef\xbb\xbf\r\n<!DOCTYPE HTML>\r\n<title>Not Found</title>",
    "zip archive": zipped("model.onnx"),
    "PyTorch file": zipped("archive/data.pkl"),
    "torch.onnx.export": pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2),
    "Python pickle": pickle.dumps({"model": 1}),
    "TFLite model": b"\x1c\0\0\0TFL3\x14\0\x20\0",
    "gzip archive": gzip.compress(GOOD[:100]),
    "safetensors": (60).to_bytes(8, "little") + b'{"weight":{"dtype":"F32"}}',
    "ONNX as text": (ROOT / "tests/traps/dim_minus_one.onnxtxt").read_bytes(),
    "a text file": b'{"error": "denied"}',
    "is not an ONNX model": bytes(1000),
}


@pytest.mark.parametrize("cause", FILES)
def test_a_file_is_called_what_it_is(onnxcut, cause):
    (path := onnxcut.folder / "model.onnx").write_bytes(FILES[cause])
    assert_refused(onnxcut, path, cause)
    assert path.read_bytes() == FILES[cause]


def test_what_is_no_file_is_refused(onnxcut):
    os.mkfifo(onnxcut.folder / "pipe.onnx")
    (onnxcut.folder / "folder.onnx").mkdir()
    for name in ("missing.onnx", "pipe.onnx", "folder.onnx"):
        assert_refused(onnxcut, onnxcut.folder / name, name)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Add(x, y) y = Neg(a)", "cycle"),
        ("y = Neg(y)", "cycle"),
        ("y = If<then_branch = t () => (r) { r = Neg(y) }, else_branch = e () => (r) { r = Neg(x) }>(x)", "cycle"),
        ("y = Add(x, nowhere)", "'nowhere', which is not defined"),
        ("z = Neg(x)", "output 'y' is not defined"),
        ("y = Neg(x) y = Abs(x)", "'y' is defined twice"),
        ("x = Constant<value_float=1.0>() y = Abs(x)", "'x' is defined twice"),
        ('y = Add("", x)', "lacks input 0"),
        ("y = Concat<axis=0>()", "lacks input 0"),
        ("y = TopK(x, x)", "lacks output 1"),
        ("y, z = Neg(x)", "too many outputs"),
        ("y = ReduceMax(x, x)", "need opset 18, but the model's is 17"),
        ("y = If(x)", "lacks its then_branch"),
        ("y = Loop<body = b (i) => (i) { }>(x, x)", "has 1 inputs and 1 outputs, but needs 2 and 2"),
        ("y = Softmax<axis=0, axis=1>(x)", "two attributes named 'axis'"),
    ],
)
def test_a_broken_graph_is_refused(onnxcut, nodes, cause):
    assert_refused(onnxcut, "g (float[2] x) => (float[2] y) { " + nodes + " }", cause)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dims": [2], "raw_data": bytes(7)}, "holds 7 bytes, but float32[2] needs 8"),
        ({"dims": [2], "float_data": [1, 2, 3]}, "holds 12 bytes"),
        ({"dims": [2], "int64_data": [1, 2]}, "holds 0 bytes"),
        ({"dims": [2], "string_data": [b"a"], "data_type": TensorProto.STRING}, "holds 1 strings"),
        ({"dims": [2**40, 2**40]}, "tensor 'w'"),
        ({"dims": [2**62], "raw_data": b""}, "tensor 'w'"),
        ({"dims": [-1, -2], "raw_data": bytes(8)}, "tensor 'w'"),
        ({"dims": [2], "int32_data": [1, 2], "data_type": 99}, "element type 99"),
    ],
)
def test_a_broken_tensor_is_refused(onnxcut, fields, cause):
    model = parse(ADD)
    model.graph.initializer.add(**{"name": "w", "data_type": TensorProto.FLOAT, **fields})
    assert_refused(onnxcut, model, cause)


def with_functions(bodies: list[str]) -> str:
    imports = 'opset_import: ["" : 17, "f" : 1]'
    functions = (f'<domain: "f", {imports}> F{i} (x) => (y) {{ {body} }}' for i, body in enumerate(bodies))
    return f"<ir_version: 8, {imports}> g (float[2] x) => (float[2] y) {{ y = f.F0(x) }}" + "\n".join(functions)


@pytest.mark.parametrize(
    ("bodies", "cause"),
    [
        (["y = f.F0(x)"], "'F0' is recursive"),
        (["y = f.F1(x)", "y = f.F0(x)"], "is recursive"),
        ([f"y = f.F{i + 1}(x)" for i in range(101)] + ["y = Neg(x)"], "more than 100 deep"),
        ([f"a = f.F{i + 1}(x) y = f.F{i + 1}(a)" for i in range(60)] + ["y = Neg(x)"], "10000000 nodes"),
    ],
    ids=["direct", "mutual", "deep", "doubling"],
)
def test_functions_that_never_end_are_refused(onnxcut, bodies, cause):
    assert_refused(onnxcut, with_functions(bodies), cause)


def field(number: int, payload: bytes) -> bytes:
    """Protobuf itself would refuse to nest this deep."""
    return bytes([number << 3 | 2]) + TensorProto(raw_data=payload).SerializeToString()[1:]


def nested_ifs(depth: int) -> bytes:
    def branch(name: str, graph: bytes) -> bytes:
        return field(5, onnx.AttributeProto(name=name, type="GRAPH").SerializeToString() + field(6, graph))

    def graph_of(node: bytes, output: str) -> bytes:
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, [2])]
        return field(1, node) + onnx.GraphProto(name="g", output=outputs).SerializeToString()

    leaf = graph = graph_of(helper.make_node("Neg", ["x"], ["r"]).SerializeToString(), "r")
    for level in range(depth):
        node = helper.make_node("If", [f"c{level}"], [f"y{level}"]).SerializeToString()
        graph = graph_of(node + branch("then_branch", graph) + branch("else_branch", leaf), f"y{level}")
    flags = [helper.make_tensor_value_info(f"c{level}", TensorProto.BOOL, []) for level in range(depth)]
    inputs = onnx.GraphProto(input=[helper.make_tensor_value_info("x", TensorProto.FLOAT, [2]), *flags])
    header = onnx.ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 17)])
    return header.SerializeToString() + field(7, graph + inputs.SerializeToString())


def test_subgraphs_may_be_nested_up_to_the_limit(onnxcut):
    (path := onnxcut.folder / "deep.onnx").write_bytes(nested_ifs(100))
    onnxcut(path, "-o", "out.onnx")
    path.write_bytes(nested_ifs(101))
    assert_refused(onnxcut, path, "more than 100 deep")


HUGE = {
    "Loop": """k = Loop<body = b (int64 i, bool c, float[2] s) => (bool d, float[2] t) { d = Identity(c) t = Sin(s) }>
               (count, "", w) y = Add(x, k)""",
    "ConstantOfShape": "k = ConstantOfShape(size) j = CumSum(k, zero) m = ReduceMax(j) y = Add(x, m)",
    "Range": "k = Range(zero, count, one) j = Cast<to=1>(k) m = ReduceMax(j) y = Add(x, m)",
    "Tile": "k = Tile(w, size) m = ReduceSum(k) y = Add(x, m)",
}


@pytest.mark.parametrize("op_type", HUGE)
def test_huge_constants_are_left_unfolded(onnxcut, op_type):
    numbers = {"count": np.int64(10**12), "size": np.int64([10**12]), "zero": np.int64(0), "one": np.int64(1)}
    model = parse("g (float[2] x) => (float[2] y) { " + HUGE[op_type] + " }", w=np.float32([1, 2]), **numbers)

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        if "ASAN_OPTIONS" not in os.environ:  # which reserves terabytes
            resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    subprocess.run([onnxcut.binary, onnxcut.save(model), "-o", onnxcut.folder / "out.onnx"], preexec_fn=cap, check=True)
    assert op_type in op_types(onnx.load(onnxcut.folder / "out.onnx"))


def test_an_archive_that_overstates_an_array_is_refused(onnxcut):
    with zipfile.ZipFile(onnxcut.folder / "data.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", b"contents")
        archive.filelist[0].file_size = 2 * 10**9
    assert "longer than the archive" in onnxcut.refuses(parse(ADD, w=np.float32([1, 2])), "--data", "data.npz")
