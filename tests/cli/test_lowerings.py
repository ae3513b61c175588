"""The cases in tests/lowerings, whose README.md describes them."""

import json
import re
import subprocess
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
import pytest
from plugin_reference import parse_with_plugins, run_with_plugins
from support import ROOT, op_types, parse, run, run_reference

COMMON = {
    *[
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Min",
        "Max",
        "Relu",
        "Greater",
        "Equal",
        "Cast",
        "Reshape",
        "Slice",
        "Concat",
        "Gather",
        "Identity",
    ]
}
SETTING = re.compile(r"^(target|workaround|steps|opset|values|finite|reference|unchecked): (.*)\n", re.M)


@dataclass
class Case:
    lowering: str
    title: str
    settings: dict[str, str]
    graph: str
    fires: bool


def read_cases():
    for path in sorted((ROOT / "tests/lowerings").glob("*.txt")):
        for text in path.read_text().split("== ")[1:]:
            lowering, title, body, result = re.fullmatch(
                r"(\w+): (.*?)\n(.*)-> (legal|no match)\n+", text, re.S
            ).groups()
            yield Case(lowering, title, dict(SETTING.findall(body)), SETTING.sub("", body), result == "legal")


CASES = list(read_cases())


@cache
def listed(binary, what):
    done = subprocess.run([binary, "list", what, "--json"], capture_output=True, check=True)
    return {row["name"]: row for row in json.loads(done.stdout)[what]}


def feeds_for(model, case, seed, special):
    rng, feeds = np.random.default_rng(seed), {}
    ranges = dict(item.split("=") for item in case.settings.get("values", "").split())
    for value in model.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        low, high = map(float, ranges.get(value.name, "0..1" if dtype.kind == "b" else "-4..4").split(".."))
        steps = 2 if dtype.kind == "f" else 1
        data = rng.integers(low * steps, high * steps + 1, shape) / steps
        if special and dtype.kind == "f" and value.name not in ranges:
            data = np.where(rng.random(shape) < 0.2, rng.choice([np.nan, np.inf, -np.inf], shape), data)
        feeds[value.name] = np.asarray(data).astype(dtype)
    return feeds


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.lowering}: {case.title}")
def test_case(onnxcut, case):
    target = case.settings["target"]
    if target.startswith("{"):
        (onnxcut.folder / "chip.json").write_text(json.dumps({"extends": "onnxruntime"} | json.loads(target)))
        step, target = {"step": "target", "file": "chip.json"}, "chip.json"
    else:
        step = {"step": "target", "name": target}
    original = onnx.shape_inference.infer_shapes(
        parse_with_plugins("g " + case.graph, int(case.settings.get("opset", 17)))
    )
    if "steps" in case.settings:
        original = onnxcut.apply(original, "--no-verify", "--no-simplify", steps=json.loads(case.settings["steps"]))
    if workaround := case.settings.get("workaround"):
        fault = listed(onnxcut.binary, "workarounds")[workaround]["description"]
        assert (fault in onnxcut("inspect", onnxcut.save(original), "--target", target).stdout) == case.fires

    def legalize(model):
        steps = [step | {"allow_unsupported": not case.fires}]
        result = onnxcut.apply(
            model, "--no-simplify", "--no-verify", "--json", steps=steps, checks="unchecked" not in case.settings
        )
        lowerings = listed(onnxcut.binary, "lowerings")
        return result, [lowerings[name] for name in onnxcut.last.json["rules"] if name in lowerings]

    result, applied = legalize(original)
    assert (case.lowering in [row["name"] for row in applied]) == case.fires
    if case.lowering != "expand_function":
        recognized = {"GatherElements", "Where"} if "recognize_tail_operator" in onnxcut.last.json["rules"] else ()
        emitted = (row["emits"] for row in applied)
        assert set(op_types(result)) <= COMMON.union(op_types(original), recognized, *emitted)
    tolerance = 1e-5 if any(row["class"] == "changes rounding" for row in applied) else 0
    for seed in range(4):
        feeds = feeds_for(original, case, seed, seed % 2 and "finite" not in case.settings)
        actual = run_with_plugins(result, feeds)
        assert not np.any(actual.get("overflow", False))
        for name, expected in (run_reference if "reference" in case.settings else run_with_plugins)(
            original, feeds
        ).items():
            np.testing.assert_allclose(actual[name], expected, tolerance, tolerance, err_msg=name, strict=True)
    if case.fires:
        assert legalize(result)[1] == []


def test_each_lowering_has_a_case_and_a_near_miss(onnxcut):
    for fires in (True, False):
        assert {case.lowering for case in CASES if case.fires == fires} == set(listed(onnxcut.binary, "lowerings"))


def test_each_workaround_has_a_near_miss_and_a_case_for_each_target_that_lists_it(onnxcut):
    tried = {(c.settings["target"], c.settings["workaround"], c.fires) for c in CASES if "workaround" in c.settings}
    lowered = {name for name, row in listed(onnxcut.binary, "workarounds").items() if row["lowerings"]}
    # A workaround that only refuses has no lowering to write cases for, and needs a test of its own, as below.
    assert set(listed(onnxcut.binary, "workarounds")) - lowered == {"refuse_wide_constants"}
    assert {name for _, name, fires in tried if not fires} == lowered
    assert {(target, name) for target, name, fires in tried if fires} == {
        (path.stem, name)
        for path in (ROOT / "recipes/targets").glob("*.json")
        for name in json.loads(path.read_text()).get("workarounds", [])
        if name in lowered
    }


@pytest.mark.parametrize(("limit", "status"), [(2**31 - 1, 0), (-(2**31), 0), (2**31, 1), (-(2**40), 1)])
def test_tflite_refuses_a_constant_that_int32_cannot_hold(onnxcut, limit, status):
    model = parse(f"g (int64[4] x) => (bool[4] y) <int64 c = {{{limit}}}> {{ y = Less(x, c) }}", 17)
    done = onnxcut(onnxcut.save(model), "-o", "out.onnx", "--target", "tflite", "--no-verify", status=status)
    assert ("beyond 32" in done.stderr) == bool(status)


@pytest.mark.parametrize(
    ("operator", "node", "expected"),
    [("Clip", "Clip(x, big)", [2**53 + 1] * 2), ("Pad", "Pad(x, pads, big)", [1, 5, 2**53 + 1])],
)
def test_an_int64_constant_keeps_all_its_digits(onnxcut, operator, node, expected):
    constants = f"int64 big = {{{2**53 + 1}}}, int64[2] pads = {{0, 1}}"
    model = parse(f"g (int64[2] x) => (int64[{len(expected)}] y) <{constants}> {{ y = {node} }}")
    result = onnxcut.apply(model, "--lower", operator)
    assert run(result, {"x": np.int64([1, 5])})["y"].tolist() == expected
