"""Where the verifier edits a model before it runs it, every report says so."""

import numpy as np
import pytest
from support import parse, run

RNG = np.random.default_rng(0)
WEIGHTS = {"w": RNG.integers(0, 256, (8, 2, 16), np.uint8), "scales": RNG.uniform(0.5, 1, 16).astype(np.float32)}
INT8_KERNEL = (
    "the int8 kernel of MatMulNBits, whose results differ, since {} ran in floats with accuracy_level 4 removed"
)


def n_bits(level, in_function=False):
    product = f"y = com.microsoft.MatMulNBits<K=64, N=8, bits=4, block_size=32, accuracy_level={level}>(x, w, scales)"
    imports = 'opset_import: ["" : 21, "com.microsoft" : 1, "local" : 1]'
    graph = f"<ir_version: 10, {imports}> g (float[3,64] x) => (float[3,8] y)"
    if not in_function:
        return parse(f"{graph} {{ {product} }}", **WEIGHTS)
    function = f'<domain: "local", {imports}> Product <level> (x, w, scales) => (y) {{ {product} }}'
    call = "y = local.Product<level=4>(x, w, scales)"
    return parse(f"{graph} {{ {call} }} {function.replace('accuracy_level=@', 'accuracy_level: int = @')}", **WEIGHTS)


def compare(onnxcut, first, second, *flags, status=0):
    return onnxcut("compare", onnxcut.save(first, "a.onnx"), onnxcut.save(second, "b.onnx"), *flags, status=status)


def test_lowering_names_the_int8_kernel_that_it_was_not_compared_with(onnxcut):
    gap = INT8_KERNEL.format("the original")
    onnxcut.apply(n_bits(4), "--lower", "MatMulNBits", "--verify")
    assert f"not reached: {gap}" in " ".join(onnxcut.last.stdout.split())
    onnxcut.apply(n_bits(4), "--lower", "MatMulNBits", "--verify", "--json")
    assert onnxcut.last.json["verification"]["details"][0]["comparison"]["not_reached"] == [gap]


@pytest.mark.parametrize(
    ("first", "second", "models"), [(4, 0, "the first model"), (1, 4, "the second model"), (4, 4, "both models")]
)
def test_compare_names_the_model_that_lost_its_accuracy_level(onnxcut, first, second, models):
    assert f"not reached: {INT8_KERNEL.format(models)}" in compare(onnxcut, n_bits(first), n_bits(second)).stdout


def test_a_model_that_runs_as_it_is_has_no_gap_and_no_note(onnxcut):
    report = compare(onnxcut, n_bits(0), n_bits(1), "--json").json
    assert report["not_reached"] == [] and report["notes"] == []


@pytest.mark.parametrize("level", [4, "@level"])
def test_a_function_multiplies_as_its_inlined_body_does(onnxcut, level):
    report = compare(onnxcut, n_bits(level, in_function=True), n_bits(4), "--json").json
    assert report["not_reached"] == [INT8_KERNEL.format("both models")]


@pytest.mark.parametrize(("offset", "status"), [(0, 0), (1, 1)])
def test_a_comparison_with_saved_outputs_names_the_edit_whatever_its_verdict(onnxcut, offset, status):
    x = RNG.normal(size=(3, 64)).astype(np.float32)
    np.savez(onnxcut.folder / "saved.npz", x=x, y=run(n_bits(0), {"x": x})["y"] + offset)
    text = onnxcut("compare", onnxcut.save(n_bits(4)), "--expect", "saved.npz", status=status).stdout
    assert f"not reached: {INT8_KERNEL.format('the model')}" in text


def test_converting_the_newest_opset_is_not_verified_by_itself_in_silence(onnxcut):
    model = parse('<ir_version: 10, opset_import: ["" : 29]> g (float[4] x) => (float[4] y) { y = Relu(x) }')
    onnxcut.apply(model, "--opset", 21, "--verify", "--json")
    (gap,) = onnxcut.last.json["verification"]["details"][0]["comparison"]["not_reached"]
    assert "onnxcut converted the original to an older one" in gap


def test_rounding_to_float16_is_noted(onnxcut):
    onnxcut.apply("g (float16[4] x) => (float16[4] y) { a = Exp(x) y = Sqrt(a) }", "--verify")
    assert "both models ran with each float16 result rounded" in " ".join(onnxcut.last.stdout.split())


def test_a_forced_branch_is_noted(onnxcut):
    text = """g (float[4] x) => (float[4] y) <float far = {1000}> { s = ReduceMax<keepdims=0>(x)  c = Greater(s, far)
        [rare] y = If(c) <then_branch = t () => (float[4] a) { a = Sin(x) },
                          else_branch = e () => (float[4] b) { b = Cos(x) }> }"""
    onnxcut.apply(text, "--verify")
    summary = " ".join(onnxcut.last.stdout.split())
    assert "run only with the condition forced in both models: the then branch of If node 'rare'" in summary
