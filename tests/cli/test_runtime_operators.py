"""ONNX Runtime's own operators and those of ai.onnx.ml: their shapes and their lowerings, judged by the runtime."""

import math
from dataclasses import dataclass, field

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import ROOT, op_types, run, shapes

RNG = np.random.default_rng(0)
# The batch, the new tokens, the past ones, both together, and the keys of another sequence.
SIZES = [dict(b=1, s=5, p=0, t=5, k=2), dict(b=3, s=1, p=4, t=5, k=7), dict(b=1, s=3, p=2, t=5, k=1)]


def floats(*shape):
    return RNG.standard_normal(shape).astype("f")


def octets(*shape):
    return RNG.integers(0, 256, shape, np.uint8)


def nibbles(dtype, rows, columns):
    return helper.make_tensor("", dtype, [rows, columns], octets((rows * columns + 1) // 2).tobytes(), raw=True)


@dataclass
class Fed:
    """An input of the model. `fill` gets its shape and all the sizes."""

    shape: str
    dtype: type = np.float32
    fill: object = None

    def dims(self):
        return [int(size) if size.isdigit() else size for size in self.shape.split(",") if size]

    def sample(self, sizes):
        shape = [sizes.get(size, size) for size in self.dims()]
        return np.asarray(self.fill(shape, sizes) if self.fill else floats(*shape) * 2).astype(self.dtype)


def below(shape, end, dtype=np.int32, start=0):
    return Fed(shape, dtype, lambda shape, sizes: RNG.integers(start, sizes.get(end, end), shape))


@dataclass
class Case:
    operator: str
    inputs: list  # A string is the shape of a float input, an array a constant, and None is omitted.
    attributes: dict = field(default_factory=dict)
    outputs: str = "y"
    oldest_opset: int = 11

    def fed(self):
        inputs = {f"x{i}": Fed(x) if isinstance(x, str) else x for i, x in enumerate(self.inputs)}
        return {name: x for name, x in inputs.items() if isinstance(x, Fed)}

    def model(self, opset=17, ml_opset=3):
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        domain, _, kind = self.operator.rpartition(".")
        domain = {"": "com.microsoft", "ml": "ai.onnx.ml", "onnx": ""}[domain]
        node = helper.make_node(kind, names, self.outputs.split(","), domain=domain, **self.attributes)
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), x.dims())
            for name, x in self.fed().items()
        ]
        graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name=y) for y in node.output if y])
        for name, x in zip(names, self.inputs, strict=True):
            if name and name not in self.fed():
                graph.initializer.append(x if isinstance(x, TensorProto) else numpy_helper.from_array(np.asarray(x)))
                graph.initializer[-1].name = name
        imports = {"": max(opset, self.oldest_opset), "com.microsoft": 1, "ai.onnx.ml": ml_opset}
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid(*i) for i in imports.items()])

    def feeds(self, sizes):
        return {name: x.sample(sizes) for name, x in self.fed().items()}


X, GAIN = "b,s,32", floats(32)
QKV = [X, floats(32, 96) / 4, floats(96)]
COS, SIN = floats(9, 8), floats(9, 8)
IDS = [below("b,s", 9), below("b,s", 2)]
TABLES = [floats(9, 32), floats(6, 32), floats(2, 32), GAIN, floats(32)]
SCALE, ZERO = np.float32(0.02), np.uint8(120)
HEADS = dict(num_heads=2)
GROUPS = dict(num_heads=4, kv_num_heads=2)
CACHES = ["b,2,p,16", "b,2,p,16"]
LENGTHS = [
    Fed("b", np.int32, lambda shape, sizes: sizes["t"] - 1 - np.arange(shape[0])),
    Fed("", np.int32, lambda _, sizes: sizes["t"]),
]
PACKED = ["b,s,128", None, None]


def n_bits(bits=4, depth=64, zeros=None, bias=None, **attributes):
    blocks = -(-depth // 16)
    inputs = [f"b,s,{depth}", octets(5, blocks, 2 * bits), floats(5 * blocks) / 8, zeros, None, bias]
    return Case("MatMulNBits", inputs, dict(K=depth, N=5, bits=bits, block_size=16, **attributes))


def table(data, zeros=None, **attributes):
    inputs = [data, below("b,s", 5, np.int64, -5), floats(5, 3), zeros]
    return Case("GatherBlockQuantized", inputs, dict(block_size=16, **attributes), oldest_opset=21)


LOWERED = {
    "gelu": Case("Gelu", [X]),
    "bias gelu": Case("BiasGelu", [X, GAIN]),
    "fast gelu": Case("FastGelu", [X, GAIN]),
    "quick gelu": Case("QuickGelu", [X]),
    "conv and clip": Case(
        "FusedConv",
        ["b,2,t,6", floats(3, 2, 3, 3), floats(3)],
        dict(activation="Clip", activation_params=[0.0, 6.0], strides=[2, 1]),
    ),
    "conv, sum and gate": Case(
        "FusedConv",
        ["b,2,t,6", floats(3, 2, 1, 1), None, "b,3,t,6"],
        dict(activation="HardSigmoid", activation_params=[0.1, 0.4]),
    ),
    "gemm": Case(
        "FusedGemm", ["b,32", floats(4, 32), floats(4)], dict(transB=1, activation="LeakyRelu", activation_alpha=0.3)
    ),
    "transposed product": Case("FusedMatMul", ["b,4,s", "b,k,4"], dict(transA=1, transB=1, alpha=0.5)),
    "transposed batch": Case("FusedMatMul", ["s,b,2,4", "k,b,2,4"], dict(transBatchA=1, transBatchB=1, transB=1)),
    "rms norm": Case("onnx.SimplifiedLayerNormalization", [X, GAIN]),
    "skip norm": Case("SkipLayerNormalization", [X, X, GAIN, floats(32), floats(32)], {}, "y,,,sum"),
    "skip rms norm": Case("SkipSimplifiedLayerNormalization", [X, X, GAIN, floats(32)], dict(epsilon=0.1), "y,,,sum"),
    "embedding": Case("EmbedLayerNormalization", [*IDS, *TABLES, below("b,s", 2)], {}, "y,lengths,sum"),
    "embedding at positions": Case(
        "EmbedLayerNormalization",
        [IDS[0], None, *TABLES[:2], None, *TABLES[3:], None, below("b,s", 6)],
        {},
        "y,lengths",
    ),
    "quantized embedding": Case(
        "QEmbedLayerNormalization",
        [*IDS, *(octets(*x.shape) for x in TABLES), below("b,s", 2), *[SCALE] * 5, *[ZERO] * 5],
        {},
        "y,lengths",
    ),
    "4 bits": n_bits(bias=floats(5)),
    "4 bits, zero points, a short block": n_bits(depth=41, zeros=octets(5 * 2)),
    "4 bits, float zero points": n_bits(zeros=floats(5 * 4) + 8),
    "8 bits": n_bits(8),
    "8 bits, zero points": n_bits(8, zeros=octets(5, 4)),
    "2 bits": n_bits(2),
    "int4 table": table(nibbles(TensorProto.INT4, 5, 41)),
    "uint4 table": table(nibbles(TensorProto.UINT4, 5, 48)),
    "uint4 table, zero points": table(nibbles(TensorProto.UINT4, 5, 48), nibbles(TensorProto.UINT4, 5, 3)),
    "packed table": table(octets(5, 24)),
    "byte table, zero points": table(octets(5, 48), octets(5, 3), bits=8),
    "dynamic product": Case("DynamicQuantizeMatMul", [X, octets(32, 4), floats(4) / 99, octets(4), floats(4)]),
    "integer product": Case("MatMulIntegerToFloat", [below(X, 256, np.uint8), octets(32, 4), SCALE, SCALE, ZERO, ZERO]),
    "quantize to 16 bits": Case("QuantizeLinear", [X, np.float32(1 / 1024), np.uint16(30000)], oldest_opset=21),
    "dequantize by column": Case(
        "DequantizeLinear",
        [below("b,3", 999, np.int16), floats(3), np.int16([1, -2, 3])],
        dict(axis=1),
        oldest_opset=21,
    ),
    "rotary": Case("RotaryEmbedding", [X, below("b,s", 9, np.int64), COS, SIN]),
    "rotary from an offset": Case(
        "RotaryEmbedding", ["b,2,s,16", below("1", 4, np.int64), COS, SIN], dict(interleaved=1)
    ),
    "rotary in part": Case(
        "RotaryEmbedding", ["b,s,64", below("b,s", 9, np.int64), COS, SIN], dict(num_heads=2, rotary_embedding_dim=16)
    ),
    "attention": Case("Attention", [*QKV, below("b,s", 2)], HEADS),
    "attention to a length": Case("Attention", [*QKV, below("b", "t", start=1)], HEADS | dict(mask_filter_value=-3e38)),
    "attention of unequal widths": Case(
        "Attention", [*QKV, below("b,s,s", 2), None, "1,2,s,s"], HEADS | dict(qkv_hidden_sizes=[40, 40, 16], scale=0.1)
    ),
    "attention to the past": Case("Attention", [*QKV, None, "2,b,2,p,16"], HEADS | dict(unidirectional=1), "y,present"),
    "quantized attention": Case(
        "QAttention", [below(X, 256, np.uint8), octets(32, 96), floats(96), SCALE, SCALE / 9, None, ZERO, ZERO], HEADS
    ),
    "cross attention": Case("MultiHeadAttention", [X, "b,k,32", "b,k,8", floats(72), below("b,k", 2)], HEADS),
    "cross attention by head": Case("MultiHeadAttention", [X, "b,2,k,16", "b,2,k,16", floats(96)], HEADS),
    "heads with a past": Case(
        "MultiHeadAttention", [X, X, X, None, None, "b,1,s,t", *CACHES], HEADS | dict(unidirectional=1), "y,keys,values"
    ),
    "groups": Case("GroupQueryAttention", ["b,s,64", X, X, *CACHES, *LENGTHS], GROUPS, "y,keys,values"),
    "groups, rotary": Case(
        "GroupQueryAttention", [*PACKED, *CACHES, *LENGTHS, COS, SIN], GROUPS | dict(do_rotary=1), "y,keys,values"
    ),
    "groups, window and cap": Case(
        "GroupQueryAttention",
        [*PACKED, *CACHES, *LENGTHS],
        GROUPS | dict(local_window_size=2, softcap=3.0),
        "y,keys,values",
    ),
    "groups, caches with room": Case(
        "GroupQueryAttention", [*PACKED, "b,2,8,16", "b,2,8,16", *LENGTHS], GROUPS, "y,keys,values"
    ),
}

TREE = dict(nodes_treeids=[0], nodes_nodeids=[0], nodes_featureids=[0], nodes_modes=["LEAF"], nodes_values=[0.0])
TREE |= dict(nodes_truenodeids=[0], nodes_falsenodeids=[0])


def leaf(prefix):
    return TREE | {f"{prefix}_{key}": [0] for key in ("treeids", "nodeids", "ids")} | {f"{prefix}_weights": [0.7]}


def support_vectors(classes, **more):
    pairs = classes * (classes - 1) // 2
    attributes = dict(classlabels_ints=range(classes), vectors_per_class=[1] * classes, rho=[0.1] * pairs)
    attributes |= dict(support_vectors=floats(4 * classes), coefficients=floats(2 * pairs), kernel_params=[1.0, 0, 3])
    return Case("ml.SVMClassifier", ["b,4"], attributes | more, "label,scores")


INFERRED = {
    "linear classes": Case(
        "ml.LinearClassifier",
        ["b,4"],
        dict(coefficients=floats(12), intercepts=floats(3), classlabels_strings=["a", "b", "c"]),
        "label,scores",
    ),
    "one linear score": Case(
        "ml.LinearClassifier",
        ["4"],
        dict(coefficients=floats(4), intercepts=[0.5], classlabels_ints=[0, 1]),
        "label,scores",
    ),
    "linear targets": Case(
        "ml.LinearRegressor", ["b,4"], dict(coefficients=floats(8), intercepts=floats(2), targets=2)
    ),
    "two svm classes": support_vectors(2),
    "svm pairs": support_vectors(4),
    "svm probabilities": support_vectors(4, prob_a=floats(6), prob_b=floats(6)),
    "svm target": Case("ml.SVMRegressor", ["b,4"], dict(coefficients=floats(4), rho=[0.0], kernel_params=[1.0, 0, 3])),
    "tree classes": Case(
        "ml.TreeEnsembleClassifier", ["b,4"], leaf("class") | dict(classlabels_int64s=[3, 4]), "label,p"
    ),
    "tree targets": Case("ml.TreeEnsembleRegressor", [Fed("b,4", np.float64)], leaf("target") | dict(n_targets=2)),
    "features": Case("ml.FeatureVectorizer", [below("b,2", 9), below("b,3", 9)], dict(inputdimensions=[2, 4])),
    "columns": Case("ml.ArrayFeatureExtractor", ["b,4", below("k", 4, np.int64)]),
    "imputer": Case("ml.Imputer", ["b,4"], dict(imputed_value_floats=[0.0])),
    "binarizer": Case("ml.Binarizer", ["b,4"]),
    "scaler": Case("ml.Scaler", [below("b,2", 9)], dict(offset=[1.0], scale=[2.0])),
    "labels": Case("ml.LabelEncoder", [below("b", 2, np.int64)], dict(keys_int64s=[0, 1], values_floats=[2.0, 3.0])),
    "categories": Case("ml.CategoryMapper", [below("b", 2, np.int64)], dict(cats_int64s=[0], cats_strings=["a"])),
    "one hot": Case("ml.OneHotEncoder", [below("b,s", 3, np.int64)], dict(cats_int64s=[0, 1, 2])),
    "old layer norm": Case("onnx.LayerNormalization", [X, GAIN]),
}


@pytest.mark.parametrize("name", LOWERED | INFERRED)
def test_shapes_are_those_of_the_runtime(onnxcut, name):
    case = (LOWERED | INFERRED)[name]
    model = case.model(14)
    # Inputs that share a name may differ, so a size that follows from one of them has no name until each has its own.
    own = {}
    for value in model.graph.input:
        for dim in (dim for dim in value.type.tensor_type.shape.dim if dim.dim_param):
            own[f"{dim.dim_param}{len(own)}"] = dim.dim_param
            dim.dim_param = list(own)[-1]
    result = onnxcut.apply(model, checks=not case.operator.startswith("onnx."))
    assert name == "old layer norm" or "does not know" not in onnxcut.last.stdout
    types = {y.name: helper.tensor_dtype_to_np_dtype(y.type.tensor_type.elem_type) for y in result.graph.output}
    for sizes in SIZES:
        for output, real in run(result, case.feeds(sizes)).items():
            derived = shapes(result.graph.output)[output]
            if name.startswith("groups") and output != "y":
                assert derived[2] == ""  # An input's value gives it.
                derived[2] = real.shape[2]
            names = {key: sizes[size] for key, size in own.items()} | dict(floor=math.floor, broadcast=max)
            numbers = [eval(str(size), names) for size in derived]
            assert (numbers, types[output]) == (list(real.shape), real.dtype), output


@pytest.mark.parametrize("opset", [11, 23])
@pytest.mark.parametrize("name", LOWERED)
def test_a_lowering_gives_the_results_of_the_runtime(onnxcut, name, opset):
    case = LOWERED[name]
    model = case.model(opset)
    result = onnxcut.apply(model, "--lower", "re:^com.microsoft")
    assert not any(node.domain for node in result.graph.node)
    for sizes in SIZES:
        feeds = case.feeds(sizes)
        actual = run(result, feeds)
        for output, expected in run(model, feeds).items():
            np.testing.assert_allclose(actual[output], expected, 2e-3, 2e-3, err_msg=output, strict=True)


OLD_LAYER_NORM = Case("onnx.LayerNormalization", [X, floats(32), floats(32)], dict(epsilon=0.1), oldest_opset=9)


@pytest.mark.parametrize(
    ("opset", "flags", "stays"),
    [
        (9, ["--lower", "re:^com.microsoft"], False),
        (16, ["--lower", "re:^com.microsoft"], False),
        (17, ["--lower", "re:^com.microsoft"], True),
        (12, ["--lower", "LayerNormalization"], False),
        (12, ["--target", "tflite", "--dim", "b=1", "--dim", "s=5"], False),
        (12, ["--target", ROOT / "recipes/targets/onnxruntime.json"], True),
        (12, ["--opset", 13], True),
    ],
)
def test_layer_normalization_is_the_runtimes_own_before_opset_17(onnxcut, opset, flags, stays):
    model = OLD_LAYER_NORM.model(opset)
    result = onnxcut.apply(model, *flags, checks=not stays)
    assert ("LayerNormalization" in op_types(result)) == stays
    feeds = OLD_LAYER_NORM.feeds(SIZES[0])
    np.testing.assert_allclose(run(result, feeds)["y"], run(model, feeds)["y"], 1e-4, 1e-4, strict=True)


def test_the_runtimes_layer_normalization_keeps_the_type_of_its_scale(onnxcut):
    case = Case("onnx.LayerNormalization", [Fed(X, np.float16), GAIN])
    model, feeds = case.model(12), case.feeds(SIZES[0])
    result = onnxcut.apply(model, "--lower", "re:^com.microsoft")
    np.testing.assert_allclose(run(result, feeds)["y"], run(model, feeds)["y"], 2e-3, 2e-3, strict=True)


def test_a_mask_may_have_ends_and_starts(onnxcut):
    model = Case("Attention", [*QKV, below("m", 5)], HEADS).model()
    result = onnxcut.apply(model, "--lower", "com.microsoft.Attention")
    feeds = {"x0": floats(2, 5, 32), "x3": np.int32([5, 4, 0, 2])}
    np.testing.assert_allclose(run(result, feeds)["y"], run(model, feeds)["y"], 1e-3, 1e-3)


def test_four_bit_weights_keep_their_size_and_verify(onnxcut):
    result = onnxcut.apply(n_bits(accuracy_level=4).model(21), "--lower", "MatMulNBits", "--verify")
    assert op_types(result) == ["DequantizeLinear", "MatMul"]
    assert TensorProto.INT4 in [tensor.data_type for tensor in result.graph.initializer]


REFUSED = {
    "'smooth_softmax'": Case("GroupQueryAttention", [*PACKED, *CACHES, *LENGTHS], GROUPS | dict(smooth_softmax=1)),
    "'do_rotary'": Case("Attention", QKV, HEADS | dict(do_rotary=1)),
    "'num_heads' is 0": Case("Attention", QKV),
    "input 8": Case("MultiHeadAttention", [X, X, X, None, None, None, *CACHES, below("1", 3)], HEADS),
    "output 1": Case("SkipLayerNormalization", [X, X, GAIN], {}, "y,mean"),
    "do not fit its sizes": Case("MatMulNBits", [X, octets(5, 1, 8), floats(5)], dict(K=32, N=5, block_size=16)),
    "must be constant": Case(
        "MatMulNBits", [X, below("5,2,8", 9, np.uint8), floats(10)], dict(K=32, N=5, block_size=16)
    ),
    "needs opset 21": Case("QuantizeLinear", [X, SCALE, np.int16(0)]),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_has_no_lowering_is_refused(onnxcut, reason):
    assert reason in onnxcut.refuses(REFUSED[reason].model(), "--lower", "re:^com.microsoft", status=1)
