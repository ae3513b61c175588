"""Each operator's C against ONNX Runtime, under the sanitizers, with ties, NaN and infinity among the inputs."""

import os
import re

import numpy as np
import onnx
import pytest
from generated_c import split
from movement_graphs import random_model
from support import parse

INPUTS = {
    "x": ("float", [2, 6, 20]),
    "y": ("float", [6, 1]),
    "image": ("float", [2, 20, 7, 9]),
    "m": ("float", [2, 20, 3]),
    "i": ("int64", [2, 6, 20]),
    "j": ("int32", [6, 20]),
    "rows": ("int64", [4]),
    "grid": ("float", [2, 3, 4, 2]),
    "rois": ("float", [4, 4]),
    "half": ("float16", [6, 20]),
}
CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] five = {5}, int64[1] last = {-1},
    int64[1] far = {-99}, int64[2] outer = {0,2}, int64 axis = {1}, int64 seven = {7}, int64 minus_seven = {-7},
    float low = {-1}, float high = {2}, float step = {0.25}, int8 point = {3}, float[6] steps = {1,2,3,4,5,0.5},
    int64[6] pads = {0,2,3,1,1,4}, int64[6] crop = {0,-2,3,1,1,-4}, int64[3] repeats = {2,1,3}, int64[3] wide = {3,6,4},
    int64[4] images = {0,1,1,0}, int64[3] pairs = {2,-1,2}, int64[2,2] cells = {1,5,0,-2}, float[4] scales = {1,1,1.7,0.6},
    int64[4] sizes = {2,20,4,13}, float[1] third = {0.3}, uint8 none = {0}"""

UNARY = "Abs Acos Asin Atan Ceil Cos Elu Exp Floor HardSigmoid LeakyRelu Log Neg Reciprocal Relu Round Sigmoid Sin"
BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Sub Sum Mod<fmod=1>"
MODES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")

# The last node of each line gives an output. Of the lines under "finite", ONNX defines no result for NaN.
FAMILIES = {
    "arithmetic": [f"{op}(x)" for op in f"{UNARY} Acosh Asinh Atanh Cosh Sinh Sqrt Tanh IsNaN IsInf IsInf<detect_negative=0>".split()]
    + [f"{op}(x, y)" for op in BINARY.split()]
    + ["Clip(x, low, high)", "Clip(x, , high)", "Max(x, y, low)", "Pow(x, high)", "Cast<to=9>(x)", "Cast<to=10>(x)"]
    + ["Cast<to=1>(half)", "a = Cast<to=11>(x) b = Sqrt(a) c = Max(b, a); Cast<to=1>(c)"]
    + [f"a = Less(x, y) b = Greater(y, low) c = {op}(a, b) d = Not(c); Where(d, x, y)" for op in ("And", "Or", "Xor")],
    "integers": [f"{op}(i, {c})" for op in ("Div", "Mod", "Mod<fmod=1>", "Min", "Max") for c in ("seven", "minus_seven")]
    + ["Abs(i)", "Neg(j)", "Sign(j)", "Mul(j, j)", "Sub(i, seven)", "Clip(i, minus_seven, axis)", "Cast<to=3>(j)"]
    + [f"a = Cast<to=2>(j); {last}" for last in ("Abs(a)", "Sign(a)", "Max(a, none)", "GreaterOrEqual(a, none)", "Less(a, a)")]
    + ["Equal(i, i)", "LessOrEqual(i, seven)", "Greater(i, seven)"]
    + ["ReduceSum(j, one)", "ReduceMax<axes=[1]>(i)", "ReduceMin<axes=[0]>(j)", "CumSum(i, axis)", "ArgMax<axis=1>(j)"]
    + [f"a, b = TopK<axis=1, largest={largest}>({x}, five); Identity({part})" for largest in (0, 1) for part in "ab" for x in "ij"],
    "movement": [f'Pad<mode="{mode}">(x, pads)' for mode in ("constant", "edge", "reflect")]
    + ["Pad(x, crop, high)", "Tile(x, repeats)", "Expand(y, wide)", "Slice(x, five, far, one, last)"]
    + ["Gather<axis=2>(x, rows)", "GatherElements<axis=2>(x, i)", "GatherND(x, cells)"]
    + ["a = Mod(i, two) b = Reshape(a, pairs); GatherND<batch_dims=1>(x, b)"]
    + ["a = Concat<axis=2>(x, x, x) b = Pad(a, pads); Gather<axis=2>(b, i)"]
    + [f'DepthToSpace<blocksize=2, mode="{mode}">(image)' for mode in ("DCR", "CRD")]
    + ["ScatterElements<axis=2>(x, i, x)", 'ScatterElements<axis=2, reduction="add">(x, i, x)']
    + ["a = GatherND(x, cells) b = Neg(a); ScatterND(x, cells, b)"],
    "finite reductions": [
        f"Reduce{kind}<axes={axes}, keepdims={len(axes) % 2}>(x)"
        for kind in ("Max", "Min", "Mean", "L1", "L2", "SumSquare")
        for axes in ([1], [2], [0, 2])
    ]
    + ["ReduceProd<axes=[1]>(x)", "ReduceSum(x)", "ReduceSum(x, one)", "ArgMin<axis=2, keepdims=0>(x)"]
    + ["ArgMax<axis=1, select_last_index=1>(x)", "Softmax<axis=1>(x)", "LogSoftmax(x)", "Softplus(x)", "Sign(x)"]
    + ["CumSum<exclusive=1, reverse=1>(x, axis)", "a = Softmax(x) b = Mul(a, x); ReduceSum(b, two)", "HardSwish(x)", "Erf(x)"]
    + [f"a, b = TopK<axis=1, largest={largest}>(x, five); Identity({part})" for largest in (0, 1) for part in "ab"]
    + ["a = QuantizeLinear(x, step, point); DequantizeLinear(a, step, point)", "QuantizeLinear<axis=1>(x, steps)"]
    + ["Cast<to=7>(x)", "Cast<to=6>(x)"],
    "finite thresholds": [
        f"a = Sigmoid(x) b = Sigmoid(y) c = Mul(a, b) d = Sqrt(c) e = Transpose({scores}); {last}"
        for scores in "acd"
        for last in ("Greater(e, third)", "Less(third, e)", "ReduceMax<axes=[0]>(e)", "ArgMax<axis=0>(e)")
    ],
    "products": ["MatMul(x, m)", "a = Relu(x) b = MatMul(a, m) c = Greater(y, low); Where(c, b, high)"]
    + ["a = Cast<to=1>(rows); MatMul(rois, a)", "a = Cast<to=1>(rows); MatMul(a, grid)"],
    "finite sampling": ["MaxPool<kernel_shape=[3,2], pads=[1,0,1,1], strides=[2,1]>(image)"]
    + [f'GridSample<mode="{mode}", padding_mode="{padding}", align_corners={corners}>(image, grid)'
       for mode in ("bilinear", "nearest") for padding in ("zeros", "border") for corners in (0, 1)]
    + [f'Resize<mode="{mode}", coordinate_transformation_mode="{places}">(image, , {target})'
       for mode, target in (("linear", "scales"), ("nearest", ", sizes"), ("cubic", "scales")) for places in MODES]
    + [f'RoiAlign<output_height=3, output_width=2, sampling_ratio={ratio}, spatial_scale=1.5, coordinate_transformation_mode="{places}">(image, rois, images)'
       for ratio in (0, 2) for places in ("half_pixel", "output_half_pixel")],
}  # fmt: skip


def on_host(model):
    """Adds a selection, which moves every node that is not a layer to the host."""
    graph = model.graph
    graph.input.append(onnx.helper.make_tensor_value_info("keys", onnx.TensorProto.FLOAT, [3]))
    graph.initializer.append(onnx.numpy_helper.from_array(np.int64([2]), "k"))
    graph.node.append(onnx.helper.make_node("TopK", ["keys", "k"], ["best", "best_places"]))
    graph.output.append(onnx.helper.make_tensor_value_info("best", onnx.TensorProto.FLOAT, [2]))
    return model


def model_of(lines):
    body = ""
    for n, line in enumerate(lines):
        *steps, last = re.sub(r"\b([a-e])\b", rf"\g<1>{n}", line).split(";")
        body += f"{''.join(steps)} out{n} = {last}\n"
    inputs = ", ".join(
        f"{kind}{shape} {name}" for name, (kind, shape) in INPUTS.items() if re.search(rf"\b{name}\b", body)
    )
    outputs = ", ".join(f"out{n}" for n in range(len(lines)))
    return onnx.shape_inference.infer_shapes(on_host(parse(f"g ({inputs}) => ({outputs}) <{CONSTANTS}> {{ {body} }}")))


def random_tensors(seed, is_finite):
    rng, tensors = np.random.default_rng(seed), {"keys": np.float32([1, 3, 2])}
    for name, (kind, shape) in INPUTS.items():
        if kind.startswith("int"):
            tensors[name] = rng.integers(-20, 20, shape).astype(kind)
            continue
        values = rng.integers(-8, 9, shape) / 2 if seed % 2 and name != "grid" else rng.uniform(-4, 4, shape)
        if name == "grid":
            values /= 3
        if not is_finite and seed > 1:
            values = np.where(rng.random(shape) < 0.1, rng.choice([np.nan, np.inf, -np.inf], shape), values)
        tensors[name] = values.astype("float32" if kind == "float" else kind)
    tensors["rois"][:, 2:] = tensors["rois"][:, :2] + rng.uniform(0, 9, (4, 2))
    return tensors


@pytest.mark.parametrize("family", FAMILIES)
def test_operators(onnxcut, family):
    parts = split(onnxcut, model_of(FAMILIES[family]), "--emit", "c", "--no-verify", "--exact")
    assert [part["kind"] for part in parts.parts] == ["host"]
    parts.assert_c_equals_onnx(0, [random_tensors(seed, family.startswith("finite")) for seed in range(6)], 2e-5)


def test_no_input_is_undefined_behaviour(onnxcut):
    """Where ONNX Runtime would fail or crash, the code stays inside its tensors."""
    lines = ["a = Cast<to=7>(x) b = Mul(a, a) c = Sub(b, i) d = Div(c, i) e = Mod(d, i); GatherElements<axis=2>(x, e)"]
    lines += ["ScatterElements<axis=1>(x, i, x)", "GridSample(image, grid)", "QuantizeLinear(x, step)"]
    lines += [f"RoiAlign<output_height=2, output_width=2, sampling_ratio={n}>(image, rois, rows)" for n in (0, 3)]
    parts = split(onnxcut, model_of(lines), "--emit", "c", "--no-verify")
    runs = [random_tensors(seed, is_finite=False) for seed in range(2, 30)]
    for index, tensors in enumerate(runs):
        tensors["rois"] *= np.float32(10.0) ** (index % 7 * 3 - 3) * (-1) ** (index // 7)
        tensors["i"][0] = np.iinfo(np.int64).min + index
    for tensors, outputs in zip(runs, parts.run_c(0, runs), strict=True):
        assert np.isin(outputs["out0"][~np.isnan(outputs["out0"])], tensors["x"]).all()


@pytest.mark.parametrize("seed", range(int(os.environ.get("ONNXCUT_SEEDS", "4"))))
def test_random_chains(onnxcut, seed):
    model, runs = random_model(seed + seed // 3, chains=6)  # Every fourth would have an If.
    feeds = runs[0] | {"keys": np.float32([1, 3, 2])}
    shapes = [f"--input-shape={name}:{','.join(map(str, x.shape))}" for name, x in runs[0].items() if x.ndim]
    parts = split(onnxcut, on_host(model), *shapes, "--emit", "c", "--no-verify", "--exact")
    parts.assert_c_equals_onnx(0, [feeds], 0)


def test_a_row_is_computed_once(onnxcut):
    """Counts calls of expf, of which Softmax needs one for each element."""
    lines = ["a = Softmax(x) b = Greater(x, low); Where(b, a, high)"]
    lines += ["a = Softmax<axis=1>(image) b = Mul(image, a); ReduceSum(b, one)"]
    parts = split(onnxcut, model_of(lines), "--emit", "c", "--no-verify")
    counting = "#include <stdlib.h>\nstatic int calls;\n#define expf(x) (++calls > %d ? abort() : (void)0, expf(x))"
    elements = sum(np.prod(INPUTS[name][1]) for name in ("x", "image"))
    source = parts.source.replace("#include <string.h>", "#include <string.h>\n" + counting % elements)
    (parts.folder / parts.manifest["c_sources"][0]).write_text(source)
    parts.assert_c_equals_onnx(0, [random_tensors(0, is_finite=True)], 2e-5)


def test_the_code_grows_as_the_model_does(onnxcut):
    """Each piece of a Concat gets a loop of its own, with a copy of all that follows the Concat."""

    def length_of_code(links):
        body = " ".join(f"s{n} = Sin(v{n}) v{n + 1} = Concat<axis=0>(s{n}, v0)" for n in range(links))
        model = on_host(parse(f"g (float[1,4] v0) => (float[{links + 1},4] v{links}) {{ {body} }}"))
        return len(split(onnxcut, model, "--emit", "c", "--no-verify").source)

    assert length_of_code(200) < 2.5 * length_of_code(100)


def test_other_operators_are_refused_by_name(onnxcut):
    model = model_of(["Pow(i, i)", 'RoiAlign<mode="max">(image, rois, images)'])
    error = onnxcut("split", onnxcut.save(model), "--emit", "c", "-o", "parts", status=1).stderr
    assert "Pow" in error and "RoiAlign" in error and "maximum" in error
    assert not (onnxcut.folder / "parts").exists()
