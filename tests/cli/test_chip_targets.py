"""Targets that take networks only. tests/chips checks them against the real toolchains."""

import json
import shlex

import numpy as np
import onnx
import pytest
from support import ROOT, assert_same_results, op_types, parse, run

DETECTOR = ROOT / "tests/models/tv_retinanet.onnx"
RNG = np.random.default_rng(0)


def weights(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def test_a_whole_detector_gets_the_split_command_that_works(onnxcut):
    (onnxcut.folder / "my chip.json").write_text(json.dumps({"extends": "npu", "post_processing": False}))
    for target in ("rknn", "ncnn", "ethos-u", "my chip.json"):
        flags = ["--target", target, "--set", "max_detections=20", "--no-verify"]
        message = onnxcut(DETECTOR, "-o", "out.onnx", *flags, status=1).stderr
        command = shlex.split(message.splitlines()[-1])
        assert command == ["onnxcut", "split", str(DETECTOR), *flags]
        assert not (onnxcut.folder / "out.onnx").exists()
        onnxcut(*command[1:], "-o", "parts")
        manifest = json.loads((onnxcut.folder / "parts/parts.json").read_text())
        assert [part["kind"] for part in manifest["parts"]] == ["network", "host"]
        onnxcut(onnxcut.folder / "parts" / manifest["parts"][0]["file"], "-o", "again.onnx", "--target", target)


def test_inspect_names_the_post_processing(onnxcut):
    (obstacle,) = onnxcut("inspect", DETECTOR, "--target", "rknn", "--json").json["obstacles"][-1:]
    assert "networks only" in obstacle["reason"] and not obstacle["lowered"]


@pytest.mark.parametrize(("target", "opset"), [("rknn", 19), ("ncnn", 17), ("ethos-u", 20)])
def test_a_classifier_passes_in_an_opset_that_the_toolchain_reads(onnxcut, target, opset):
    text = """g (float[1,3,6,8] x) => (float[1,5] y) {
        c = Conv(x, w) a = Gelu(c) p = GlobalAveragePool(a) f = Flatten(p) logits = Gemm(f, v) y = Softmax(logits)
    }"""
    original = parse(text, 20, w=weights(4, 3, 3, 3), v=weights(4, 5))
    result = onnxcut.apply(original, "--target", target)
    assert result.opset_import[0].version == opset
    assert_same_results(original, result, {"x": weights(1, 3, 6, 8)})


def test_dfl_leaves_no_convolution_on_the_host(onnxcut):
    text = """g (float[1,3,2,3] x) => (float[1,1,4,6] y) <int64[4] s = {1, 4, 5, 6}> {
        c = Conv(x, w) r = Reshape(c, s) t = Transpose<perm=[0,2,1,3]>(r) p = Softmax<axis=1>(t) y = Conv(p, bins, b)
    }"""
    bins = np.arange(5, dtype=np.float32).reshape(1, 5, 1, 1)
    original, feeds = parse(text, w=weights(20, 3, 1, 1), bins=bins, b=weights(1)), {"x": weights(1, 3, 2, 3)}
    onnxcut("split", onnxcut.save(original), "-o", "parts")
    network, host = map(onnx.load, sorted((onnxcut.folder / "parts").glob("*.onnx")))
    assert "Conv" in op_types(network) and "Conv" not in op_types(host)
    np.testing.assert_allclose(run(host, run(network, feeds))["y"], run(original, feeds)["y"], atol=1e-5)


def test_the_host_converts_a_uint8_image(onnxcut):
    text = """g (uint8[1,4,6,3] x) => (float[1,2,4,6] y) {
        t = Transpose<perm=[0,3,1,2]>(x) f = Cast<to=1>(t) y = Conv(f, w)
    }"""
    onnxcut("split", onnxcut.save(parse(text, w=weights(2, 3, 1, 1))), "-o", "parts", "--target", "ncnn")
    assert op_types(onnx.load(onnxcut.folder / "parts/model.1.network.onnx")) == ["Conv"]


@pytest.mark.parametrize(("points", "kinds"), [("float", ["host", "network"]), ("int64", ["network"])])
def test_the_host_scatters_to_places_that_floats_decide(onnxcut, points, kinds):
    """As PointPillars does. A language model's cache is written at integer positions, and stays in the network."""
    text = f"""g ({points}[5,1] p, float[5] v) => (float[1,2,3,4] y) <int64[4] s = {{1, 1, 3, 4}}> {{
        i = Cast<to=7>(p) grid = ScatterND(empty, i, v) r = Reshape(grid, s) y = Conv(r, w)
    }}"""
    model = onnxcut.save(parse(text, empty=np.zeros(12, np.float32), w=weights(2, 1, 1, 1)))
    assert [stage["kind"] for stage in onnxcut("inspect", model, "--json").json["stages"]] == kinds
