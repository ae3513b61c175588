"""The steps int32 and float32, the Casts of set_input_type, and several recipes in one run."""

import numpy as np
import onnx
import pytest
from harness import graphs
from onnx import TensorProto
from support import op_types, parse, run


def tensors_of(model, elem_type):
    """The names of all tensors of this type, in subgraphs too."""
    names = set()
    for graph in graphs(onnx.shape_inference.infer_shapes(model).graph):
        values = [*graph.input, *graph.value_info, *graph.output]
        names |= {value.name for value in values if value.type.tensor_type.elem_type == elem_type}
        names |= {tensor.name for tensor in graph.initializer if tensor.data_type == elem_type}
    return names


def int64_operands(model):
    wide = tensors_of(model, TensorProto.INT64)
    nodes = [node for graph in graphs(model.graph) for node in graph.node]
    return {(node.op_type, i) for node in nodes for i, name in enumerate(node.input) if name in wide}


def assert_same_numbers(original, result, feeds, tolerance=0):
    types = {v.name: onnx.helper.tensor_dtype_to_np_dtype(v.type.tensor_type.elem_type) for v in result.graph.input}
    actual = run(result, {name: value.astype(types[name]) for name, value in feeds.items()})
    for name, expected in run(original, feeds).items():
        np.testing.assert_allclose(actual[name], expected, tolerance, tolerance, err_msg=name)


def int32(onnxcut, model, **arguments):
    return onnxcut.apply(model, "--no-simplify", steps=[{"step": "int32"} | arguments])


TOKENS = parse("""g (int64[n,m] ids, float[9,4] table) => (float[?,4] y, int64[?,2] best, int64[n,?] rest) <
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] four = {4}, int64[1] end = {9223372036854775807}
> {
    shift = Constant<value_int = 1>()
    places = Add(ids, shift)
    rows = Gather(table, places)
    shape = Shape(ids)
    a = Gather(shape, zero) b = Gather(shape, one) count = Mul(a, b)
    target = Concat<axis=0>(count, four)
    y = Reshape(rows, target)
    top, best = TopK(y, two)
    ones = ConstantOfShape<value = int64[1] {1}>(shape)
    sums = CumSum(ones, shift)
    rest = Slice(sums, one, end, one)
}""")
FEEDS = {"ids": np.arange(6).reshape(2, 3), "table": np.random.default_rng(0).random([9, 4], np.float32)}


def test_only_what_onnx_requires_stays_int64(onnxcut):
    result = int32(onnxcut, TOKENS)
    assert int64_operands(result) == {("Cast", 0), ("Reshape", 1), ("TopK", 1), ("ConstantOfShape", 0)}
    assert not tensors_of(result, TensorProto.INT64) & {"ids", "best", "rest"}
    assert "trusted to fit" in onnxcut.last.stdout
    assert_same_numbers(TOKENS, result, FEEDS)
    assert op_types(int32(onnxcut, result)) == op_types(result)


def test_the_interface_may_stay(onnxcut):
    result = int32(onnxcut, TOKENS, interface=False)
    assert tensors_of(result, TensorProto.INT64) >= {"ids", "best", "rest"}
    assert ("Add", 0) not in int64_operands(result)
    assert_same_numbers(TOKENS, result, FEEDS)


def test_without_trust_only_proven_ranges_are_narrowed(onnxcut):
    model = parse("""g (float[3,5] x, int64[3] i) => (int64[3] y, int64[3] z) <int64 k = {7}> {
        a = ArgMax<axis=1, keepdims=0>(x) y = Mul(a, k) z = Add(i, k)
    }""")
    result = int32(onnxcut, model, trust="nothing")
    assert int64_operands(result) == {("Cast", 0), ("Add", 0), ("Add", 1)}
    assert_same_numbers(model, result, {"x": np.eye(3, 5, dtype=np.float32), "i": np.array([2**40, 0, -1])})


@pytest.mark.parametrize(
    "body",
    ["h = Mul(x, k)", "h = Add(x, huge)", "n = Cast<to=6>(x) w = Cast<to=7>(n) h = Add(w, w)"],
    ids=["a product", "a large constant", "widened on purpose"],
)
def test_values_that_may_not_fit_stay_int64(onnxcut, body):
    model = parse(f"""g (int64[2] x) => (int64[2] y) <int64 k = {{1000003}}, int64 huge = {{5000000000}}> {{
        {body} m = Mod(h, k) y = Add(m, x)
    }}""")
    result = int32(onnxcut, model)
    assert "may not fit" in onnxcut.last.stdout
    assert ("Mod", 0) in int64_operands(result)
    assert_same_numbers(model, result, {"x": np.array([2_000_000_000, 5])})
    assert bool(int64_operands(int32(onnxcut, model, trust="everything"))) == ("huge" in body)


@pytest.mark.parametrize(
    "body", ["y = Trilu(x)", "y = Pad(x, k, , first)", "y = CenterCropPad(x, k)", "y = Unique<axis=0>(x)"]
)
def test_forms_that_fail_on_int32_keep_int64(onnxcut, body):
    model = parse(
        f"g (int64[2,3] x) => (int64[?,?] y) <int64[2] k = {{1, 2}}, int64[1] first = {{0}}> {{ {body} }}", 18
    )
    assert_same_numbers(model, int32(onnxcut, model), {"x": np.arange(6).reshape(2, 3)})


def test_int32_in_a_model_without_the_default_domain(onnxcut):
    model = parse("""<ir_version: 8, opset_import: ["ai.onnx.ml" : 1]>
    g (float[1,3] x, int64[2] i) => (float[1,2] y) { y = ai.onnx.ml.ArrayFeatureExtractor(x, i) }""")
    assert_same_numbers(model, int32(onnxcut, model), {"x": np.float32([[1, 2, 3]]), "i": np.array([2, 0])})


def test_int32_inside_a_loop(onnxcut):
    model = parse("""g (int64 n, int64[2] x) => (int64[2] y) <bool yes = {1}> {
        y = Loop(n, yes, x) <body = b (int64 i, bool c, int64[2] sum) => (bool d, int64[2] next) {
            d = Identity(c) step = Add(x, i) next = Add(sum, step)
        }>
    }""")
    feeds = {"n": np.array(3), "x": np.array([1_000_000_000, 2])}
    assert_same_numbers(model, int32(onnxcut, model), feeds)
    assert ("Add", 0) not in int64_operands(int32(onnxcut, model, trust="everything"))


@pytest.mark.parametrize("interface", [True, False])
def test_float16_goes_back_to_float32(onnxcut, interface):
    model = parse(
        """g (float16[2,3] x, bool c) => (float16[2,3] y, float[2,3] z) {
        s = Shape(x) zeros = ConstantOfShape<value = float16[1] {15360}>(s)
        a = Mul(x, w) z = Cast<to=1>(a) b = Cast<to=10>(z)
        y = If(c) <then_branch = t () => (float16[2,3] p) { p = Add(b, zeros) },
                   else_branch = e () => (float16[2,3] q) { k = Constant<value = float16 {16384}>() q = Mul(b, k) }>
    }""",
        w=np.float16([0.5, -2, 3]),
    )
    result = onnxcut.apply(model, "--no-simplify", steps=[{"step": "float32", "interface": interface}])
    assert tensors_of(result, TensorProto.FLOAT16) == (set() if interface else {"x", "y"})
    assert op_types(result).count("Cast") == (0 if interface else 2)
    for flag in (True, False):
        assert_same_numbers(model, result, {"x": np.arange(6, dtype=np.float16).reshape(2, 3), "c": np.array(flag)})


def test_float32_undoes_the_step_float16(onnxcut):
    model = parse("g (float[1,1,4,4] x) => (float[1,1,3,3] y) { y = Conv(x, w) }", w=np.ones([1, 1, 2, 2], np.float32))
    assert tensors_of(onnxcut.apply(model, "--recipe", "float16"), TensorProto.FLOAT16)
    assert op_types(onnxcut.apply(model, "--recipe", "float16", "--recipe", "float32")) == ["Conv"]
    assert tensors_of(onnxcut.apply(model, "--recipe", "float32", "--recipe", "float16"), TensorProto.FLOAT16)


def test_a_sequence_keeps_its_type_between_casts(onnxcut):
    model = parse("""g (float16[2] x, int64 i) => (float16[2] y) {
        a = Neg(x) s = SequenceConstruct(x, a) b = SequenceAt(s, i) y = Add(b, b)
    }""")
    assert_same_numbers(model, onnxcut.apply(model, "--recipe", "float32"), {"x": np.float16([1, 2]), "i": np.array(1)})


def test_set_input_type_leaves_no_pair_of_casts(onnxcut):
    model = parse("""g (uint8[1,2,2,3] x) => (float[1,3,2,2] y, uint8[1,2,2,3] z) {
        t = Transpose<perm=[0,3,1,2]>(x) f = Cast<to=1>(t) y = Sqrt(f) z = Add(x, x)
    }""")
    result = onnxcut.apply(model, "--recipe", "set_input_type", "--set", "type=float32")
    assert sorted(op_types(result)) == ["Add", "Cast", "Sqrt", "Transpose"]
    assert_same_numbers(model, result, {"x": np.arange(200, 212, dtype=np.uint8).reshape(1, 2, 2, 3)})


def test_recipes_run_in_order_and_an_offered_command_keeps_them(onnxcut):
    path = onnxcut.save("g (float[n,4] x) => (float[4,n] y) { y = Transpose(x) }")
    flags = ["--recipe", "int32", "--recipe", "limit_rank", "--set", "rank=3", "--lower", "Einsum", "--ir-version", 7]
    steps = [step["step"] for step in onnxcut(path, *flags, "--json").json["steps"]]
    assert steps == ["simplify", "int32", "limit_rank", "lower", "ir_version"]
    offer = onnxcut(path, *flags, "--static", status=1).stderr
    assert "--ir-version 7 --recipe int32 --recipe limit_rank --lower Einsum --static" in offer


def test_split_narrows_the_whole_model_and_gives_each_part_the_ir_version(onnxcut):
    model = """g (int64[1,3] ids) => (int64[1,3] y) <float[4,2] table = {1,2,3,4,5,6,7,8}, float[2,2] w = {1,2,3,4}> {
        rows = Gather(table, ids) logits = MatMul(rows, w) y = ArgMax<axis=2, keepdims=0>(logits)
    }"""
    onnxcut("split", onnxcut.save(model), "-o", "parts", "--recipe", "int32", "--ir-version", 7)
    parts = [onnx.load(path) for path in sorted(onnxcut.folder.glob("parts/*.onnx"))]
    assert [part.ir_version for part in parts] == [7, 7]
    assert parts[0].graph.input[0].type.tensor_type.elem_type == TensorProto.INT32
    assert parts[1].graph.output[0].type.tensor_type.elem_type == TensorProto.INT32
