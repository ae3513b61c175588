"""`onnxcut compare`: verdicts, interfaces, generated inputs and users' data files."""

import io
import zipfile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image
from support import parse, run

RNG = np.random.default_rng(0)
RELU = "g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }"


def compare(onnxcut, first, second, *flags, status=0):
    return onnxcut(
        "compare", onnxcut.save(first, "a.onnx"), onnxcut.save(second, "b.onnx"), "--json", *flags, status=status
    ).json


def identity(array: np.ndarray) -> onnx.ModelProto:
    kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    ports = [[onnx.helper.make_tensor_value_info(name, kind, array.shape)] for name in "xy"]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "g", *ports)
    return onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])


def against(onnxcut, given, saved, *flags, status=0):
    """Compares an Identity on `given` with `saved`."""
    np.save(onnxcut.folder / "in.npy", given)
    np.save(onnxcut.folder / "out.npy", saved)
    model = onnxcut.save(identity(given))
    return onnxcut("compare", model, "--data", "in.npy", "--expect", "out.npy", "--json", *flags, status=status).json


def activations(top: float) -> np.ndarray:
    values = np.maximum(RNG.standard_normal((1, 8, 13, 13)), 0)
    return (values * top / values.max()).astype(np.float32)


def test_rounding_passes_and_the_figures_are_numpys(onnxcut):
    want = activations(18)
    got = want + RNG.uniform(-9.9e-5, 9.9e-5, want.shape).astype(np.float32)
    (output,) = against(onnxcut, want, got)["outputs"]
    error = np.abs(got.astype(float) - want)
    assert output["verdict"] == "rounding" and output["differing_share"] == 0
    assert output["max_absolute_error"] == pytest.approx(error.max())
    assert output["max_relative_error"] == pytest.approx((error[want > 0] / want[want > 0]).max())
    assert output["cosine_similarity"] == pytest.approx(1)


def test_one_large_error_fails_unless_the_tolerance_allows_it(onnxcut):
    want = np.full((4, 25), 2, np.float32)
    got = want.copy()
    got[1, 2] += 0.36
    (output,) = against(onnxcut, want, got, status=1)["outputs"]
    assert (output["verdict"], output["differing_share"]) == ("different", 0.01)
    assert against(onnxcut, want, got, "--atol", 0.4)["agrees"]
    assert against(onnxcut, want, got, "--rtol", 0.2, "--atol", 0)["agrees"]
    assert not against(onnxcut, want, got, "--rtol", 0.1, "--atol", 0.1, status=1)["agrees"]


def test_quantization_damage_fails_and_is_called_so(onnxcut):
    want = activations(18)
    got = (np.round(want * 255 / 18) * 18 / 255).astype(np.float32)
    assert "int8" in against(onnxcut, want, got, status=1)["outputs"][0]["explanation"]


@pytest.mark.parametrize("large", [640, -1e9])
def test_large_neighbours_do_not_hide_an_error(onnxcut, large):
    want = RNG.uniform(0, 1, (1, 6, 50)).astype(np.float32)
    want[:, :4] = large
    got = want.copy()
    got[0, 5, 7] += 0.01
    assert against(onnxcut, want, got, status=1)["outputs"][0]["differing"] == 1


def test_nan_never_equals_a_number(onnxcut):
    number, nan, infinite = (np.array([1, value], np.float32) for value in (2, np.nan, np.inf))
    for want, got in ((number, nan), (nan, number), (infinite, number), (infinite, -infinite)):
        assert against(onnxcut, want, got, "--atol", 1e30, status=1)["outputs"][0]["non_finite"] == 1
    assert against(onnxcut, nan, nan)["agrees"]
    assert against(onnxcut, nan * np.nan, nan * np.nan, status=1)["verdict"] == "not checked"


def test_integers_are_exact_past_the_reach_of_doubles(onnxcut):
    assert against(onnxcut, np.array([2**60, 5]), np.array([2**60 + 1, 5]), status=1)["verdict"] == "different"


def changes(report):
    return [(change["side"], change["kind"], change["before"], change["after"]) for change in report["interface"]]


def test_a_changed_type_and_name_are_reported_first(onnxcut):
    first = "g (uint8[4] x) => (float[4] y) { y = Cast<to=1>(x) }"
    second = "g (float[4] x) => (float[4] z) { z = Identity(x) }"
    report = compare(onnxcut, first, second, status=1)
    assert changes(report) == [("input", "type", "uint8", "float32"), ("output", "renamed", "y", "z")]
    assert report["outputs"][0]["verdict"] == "identical" and "the values agree" in report["conclusion"]
    assert onnxcut("compare", "a.onnx", "b.onnx", status=1).stdout.startswith("Interface\n  input 'x' changed its type")


def test_another_shape_is_told_from_a_transposition(onnxcut):
    pool = "g (float[1,2,13,13] x) => (float[1,2,{0},{0}] y) {{ y = MaxPool<kernel_shape=[{1},{1}], strides=[{1},{1}]>(x) }}"
    first = pool.format(13, 1)
    report = compare(onnxcut, first, pool.format(6, 2), status=1)
    assert changes(report) == [("output", "shape", "[1,2,13,13]", "[1,2,6,6]")]
    for second, side in (
        ("g (float[1,2,13,13] x) => (float[1,13,13,2] y) { y = Transpose<perm=[0,2,3,1]>(x) }", "output"),
        ("g (float[1,13,13,2] x) => (float[1,2,13,13] y) { y = Transpose<perm=[0,3,1,2]>(x) }", "input"),
    ):
        report = compare(onnxcut, first, second, status=1)
        assert changes(report) == [(side, "transposed", "[1,2,13,13]", "[1,13,13,2]")]
        assert report["outputs"][0]["verdict"] == "identical"


def test_saved_outputs_may_be_channels_last_and_of_other_names(onnxcut):
    model = parse("g (float[1,2,3,4] x) => (float[1,2,3,4] y, int64[4] s) { y = Neg(x) s = Shape(x) }")
    x = RNG.standard_normal((1, 2, 3, 4)).astype(np.float32)
    np.save(onnxcut.folder / "x.npy", x)
    np.savez(onnxcut.folder / "lite.npz", Identity=np.int32(x.shape), Identity_1=-x.transpose(0, 2, 3, 1))
    report = onnxcut("compare", onnxcut.save(model), "--data", "x.npy", "--expect", "lite.npz", "--json").json
    assert {kind for _, kind, *_ in changes(report)} == {"renamed", "transposed", "type"}
    assert [output["verdict"] for output in report["outputs"]] == ["identical"] * 2


def test_a_lost_output_or_an_unfit_input_fails(onnxcut):
    both = "g (float[2,3] x) => (float[2,3] y, float[2,3] z) { y = Relu(x) z = Neg(x) }"
    report = compare(onnxcut, both, RELU, status=1)
    assert "'z' is gone" in report["conclusion"]
    assert report["outputs"][1]["explanation"] == "it has no counterpart"
    assert compare(onnxcut, RELU, both)["agrees"]
    assert "no input suits both" in compare(onnxcut, RELU, RELU.replace("2,3", "4,5"), status=1)["conclusion"]


def test_the_first_node_that_differs_is_named(onnxcut):
    text = "g (float[2,3] x) => (float[2,3] y) {{ a = Sin(x) [leak] b = LeakyRelu<alpha={}>(a) y = Exp(b) }}"
    first = compare(onnxcut, text.format(0.1), text.format(0.2), status=1)["first_difference"]
    assert (first["node"], first["tensor"], first["inputs_agree"]) == ("leak", "b", True)
    renamed = text.format(0.2).replace("b =", "c =").replace("(b)", "(c)")
    assert compare(onnxcut, text.format(0.1), renamed, status=1)["first_difference"]["node"] == "leak"


def test_dynamic_dimensions_are_tried_at_several_sizes(onnxcut):
    mean = "g (float[n,m] x) => (float[1,m] y) { y = ReduceMean<axes=[0]>(x) }"
    report = compare(onnxcut, mean, mean)
    assert len(set(report["samples"])) == 3 and compare(onnxcut, mean, mean) == report
    # The same for a batch of one only.
    assert compare(onnxcut, mean, mean.replace("Mean", "Max"), status=1)["verdict"] == "different"
    assert compare(onnxcut, mean, mean.replace("[n,m] x", "[5,m] x"))["samples"][0].startswith("generated: x [5,")


def test_generated_inputs_suit_their_use(onnxcut):
    text = """g (int64[b,s] ids, int64[1] k, int32[4] d, float[?,2] p, float[?,2] q) => (y, v, r, t) {
        flat = Flatten(ids)
        y = Gather(table, flat)
        v, i = TopK(table, k)
        r = Div(d, d)
        t = Concat<axis=1>(p, q) }"""
    table = np.arange(6, dtype=np.float32).reshape(3, 2)
    assert len(compare(onnxcut, parse(text, table=table), parse(text, table=table))["samples"]) == 3
    last_row_changed = parse(text.replace("Gather(table", "Gather(other"), table=table, other=np.minimum(table, 4))
    assert compare(onnxcut, parse(text, table=table), last_row_changed, status=1)["outputs"][0]["differing"] > 0


def test_an_overridable_default_must_not_be_baked_in(onnxcut):
    text = "g (float[2] x, float[2] w) => (float[2] y) {{ y = Mul(x, {}) }}"
    weights = {"w": np.float32([2, 3]), "baked": np.float32([2, 3])}
    compare(onnxcut, parse(text.format("w"), **weights), parse(text.format("baked"), **weights), status=1)


def test_what_cannot_be_checked_is_not_verified(onnxcut):
    custom = (
        '<ir_version: 8, opset_import: ["" : 17, "acme" : 1]> g (float[2,3] x) => (float[2,3] y) { y = acme.Op(x) }'
    )
    for pair in ((custom, RELU), (RELU, custom)):
        conclusion = compare(onnxcut, *pair, status=1)["conclusion"]
        assert conclusion.startswith("not verified") and "acme" in conclusion
    noisy = "g (float[2,3] x) => (float[2,3] y, float[2,3] n) { y = Relu(x) n = RandomNormalLike(x) }"
    assert [output["verdict"] for output in compare(onnxcut, noisy, noisy)["outputs"]] == ["identical", "not checked"]


def test_a_decision_flipped_by_rounding_is_no_difference(onnxcut):
    text = "g (float[64] x) => (bool[64] y) {{ y = Greater(x, t) }}".format()
    np.save(onnxcut.folder / "x.npy", np.linspace(0.5, 2, 64, dtype=np.float32))
    first, just_below, well_below = (parse(text, t=np.float32(t)) for t in (0.5, 0.49999994, 0.45))
    assert compare(onnxcut, first, just_below, "--data", "x.npy")["verdict"] == "borderline"
    np.save(onnxcut.folder / "x.npy", np.linspace(0.48, 2, 64, dtype=np.float32))
    assert compare(onnxcut, first, well_below, "--data", "x.npy", status=1)["verdict"] == "different"


TIE = """g (float[64] x) => (float[64] y) {{
    a = {}  keep = {}(a, t)  kept = Where(keep, a, zero)  y = Exp(kept) }}"""


def test_an_exact_tie_that_is_decided_otherwise_is_a_difference(onnxcut):
    def model(scaling, comparison):
        return parse(TIE.format(scaling, comparison), t=np.float32(1.5), zero=np.float32(0), three=np.float32(3))

    np.save(onnxcut.folder / "x.npy", np.linspace(0.5, 2, 64, dtype=np.float32))
    first = model("Mul(x, three)", "GreaterOrEqual")
    report = compare(onnxcut, first, model("Mul(x, three)", "Greater"), "--data", "x.npy", status=1)
    assert "exact tie" in report["conclusion"] and report["first_difference"]["tensor"] == "keep"
    # Here the operands differ in their last bit, so that either answer may be right.
    rounded = parse(
        TIE.format("Mul(x, three)", "GreaterOrEqual"),
        t=np.float32(1.5),
        zero=np.float32(0),
        three=np.nextafter(np.float32(3), np.float32(0)),
    )
    assert compare(onnxcut, first, rounded, "--data", "x.npy")["verdict"] == "borderline"


def test_generated_inputs_hold_the_thresholds_that_they_meet(onnxcut):
    first, second = (
        parse(TIE.format("Flatten<axis=0>(x)", op).replace("[64] y", "[1,64] y"), t=np.float32(0.3), zero=np.float32(0))
        for op in ("Less", "LessOrEqual")
    )
    assert "exact tie" in compare(onnxcut, first, second, status=1)["conclusion"]


def test_a_model_over_2_gb_is_run(onnxcut):
    """Its table is in a sparse file, in which only the last row is written."""
    rows, width = 2**21 + 1, 256
    table = onnx.TensorProto(name="table", data_type=onnx.TensorProto.FLOAT, dims=[rows, width])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.data")
    with (onnxcut.folder / "table.data").open("wb") as file:
        file.seek((rows - 1) * width * 4)
        file.write(np.arange(width, dtype=np.float32).tobytes())
    model = parse(f"g (int64[1] i) => (float[1,{width}] y) {{ y = Gather(table, i) }}")
    model.graph.initializer.append(table)
    (onnxcut.folder / "large.onnx").write_bytes(model.SerializeToString())
    np.savez(onnxcut.folder / "both.npz", i=[rows - 1], y=np.arange(width, dtype=np.float32)[None])
    assert onnxcut("compare", "large.onnx", "--expect", "both.npz", "--json").json["verdict"] == "identical"


@pytest.mark.parametrize(
    "array",
    [
        np.array(2.5, np.float32),
        np.arange(24, dtype=np.float64).reshape(2, 3, 4),
        np.arange(6, dtype=np.float16).reshape(3, 2),
        np.arange(-3, 3, dtype=np.int16).reshape(2, 3),
        np.array([[True, False, False], [True, True, False]]),
        np.array([["a", "größe"], ["日本", "😀"]]),
    ],
    ids=lambda array: array.dtype.name,
)
def test_npy_in_any_order(onnxcut, array):
    swapped = array.astype(array.dtype.newbyteorder(">"), order="F")
    assert against(onnxcut, array, swapped)["verdict"] == "identical"


def test_every_way_to_name_data(onnxcut):
    model = parse(
        "g (float[2] a, int32[1,2] b) => (float[1,2] y, float[2] z) { c = Cast<to=1>(b) y = Sub(a, c) z = Neg(a) }"
    )
    feeds = {"a": np.float32([1, 2]), "b": np.int32([[5, 9]])}
    outputs, folder, path = run(model, feeds), onnxcut.folder, onnxcut.save(model)
    np.savez_compressed(folder / "named.npz", b=feeds["b"], a=feeds["a"])
    np.savez(folder / "ordered.npz", *feeds.values())
    np.savez(folder / "out.npz", **outputs)
    np.savez(folder / "both.npz", **feeds, **outputs)
    np.save(folder / "first=1.npy", [1.0, 2.0])  # As NumPy makes them: float64, int64, and no batch axis.
    np.save(folder / "b.npy", [5, 9])
    np.save(folder / "z.npy", outputs["z"])
    for number in (0, 1):
        (zoo := folder / f"zoo/test_data_set_{number}").mkdir(parents=True)
        for kind, tensors in (("input", feeds), ("output", outputs)):
            for i, (name, array) in enumerate(tensors.items()):
                onnx.save_tensor(numpy_helper.from_array(array, name * number), zoo / f"{kind}_{i}.pb")
    for flags, samples in (
        ("--data named.npz --expect out.npz", 1),
        ("--data ordered.npz --expect z=z.npy", 1),
        ("--data b=b.npy --data a=first=1.npy --expect out.npz", 1),
        ("--data b.npy --data first=1.npy --expect z.npy", 1),
        ("--expect both.npz", 1),
        ("--expect zoo/test_data_set_0", 1),
        ("--data zoo/test_data_set_1 --expect zoo/test_data_set_1/", 1),
        ("--expect zoo", 2),
    ):
        report = onnxcut("compare", path, "--json", *flags.split()).json
        assert (report["verdict"], len(report["samples"])) == ("identical", samples), flags
    np.savez(folder / "out.npz", y=outputs["y"], z=outputs["z"] + 1)
    onnxcut("compare", path, "--data", "named.npz", "--expect", "out.npz", status=1)


def npy_bytes(array, **options) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, **options)
    return buffer.getvalue()


def zip_bytes(name: str) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, b"text")
    return buffer.getvalue()


GOOD = npy_bytes(np.zeros((2, 3), np.float32))
BAD_FILES = {
    "cut off": GOOD[:-1],
    "cut off in its header": GOOD[:20],
    "after its array": GOOD + GOOD,
    "header is corrupt": GOOD.replace(b"shape", b"shope"),
    "pickled": npy_bytes(np.array([{}]), allow_pickle=True),
    "named fields": npy_bytes(np.zeros(2, "f4,i4")),
    "another order": npy_bytes(np.zeros((3, 2), np.float32)),
    "but its data is float32[7]": npy_bytes(np.zeros(7, np.float32)),
    "without any .npy": zip_bytes("data.pkl"),
    "damaged .npz": zip_bytes("x.npy")[:30],
    "PNG image: it is damaged": b"\x89PNG\r\n\x1a\n rest",
    "JPEG": b"\xff\xd8\xff\xe0 rest",
    "not a .npy, .npz or TensorProto": b"1, 2, 3\n",
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_data_is_named(onnxcut, message):
    (onnxcut.folder / "data").write_bytes(BAD_FILES[message])
    assert message in compare(onnxcut, RELU, RELU, "--data", "data", status=2)["error"]


def test_bad_usage(onnxcut):
    model = onnxcut.save("g (int32[2] ids, int32[2] mask) => (int32[2] y) { y = Add(ids, mask) }")
    np.save(onnxcut.folder / "whole.npy", [1, 2])
    np.save(onnxcut.folder / "half.npy", [0.5, 2])
    for flags, message in (
        ([], "either a second model"),
        (["--expect", "whole.npy"], "give those too: --data PATH"),
        ([model, "--data", "whole.npy"], "no data for input 'mask'"),
        ([model, "--data", "idz=whole.npy"], "did you mean 'ids'"),
        ([model, "--data", "half.npy", "--data", "whole.npy"], "do not fit"),
        ([model, "--data", "absent.npy"], "absent.npy"),
        ([model, "--rtol=-1"], "negative"),
    ):
        assert message in onnxcut("compare", model, *flags, status=2).stderr


@pytest.mark.parametrize("file", ["p.png", "p.JPG"])
def test_images_are_scaled_as_stated(onnxcut, file):
    Image.fromarray(RNG.integers(0, 256, (6, 8, 3), np.uint8)).save(onnxcut.folder / file)
    pixels = np.asarray(Image.open(onnxcut.folder / file))[None]
    planes = pixels.transpose(0, 3, 1, 2).astype(np.float32)
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).reshape(2, 3, 1, 1)
    for suffix, expected, words in (
        ("", planes / 255, "RGB in 0..1"),
        ("", pixels, "RGB in 0..255"),
        ("@0..255,BGR", planes[:, ::-1], "BGR in 0..255"),
        ("@-1..1", planes / 127.5 - 1, "-1..1"),
        ("@imagenet", (planes / 255 - mean) / deviation, "ImageNet"),
    ):
        np.save(onnxcut.folder / "y.npy", expected)
        assert (
            words
            in onnxcut("compare", onnxcut.save(identity(expected)), "--data", file + suffix, "--expect", "y.npy").stdout
        )


def test_images_are_stretched_and_a_model_that_scales_gets_bytes(onnxcut):
    Image.new("RGBA", (9, 5), (10, 20, 30, 0)).save(onnxcut.folder / "clear.png")
    model = parse("g (float[3,4,4] x) => (float[3,4,4] y) { y = Div(x, top) }", top=np.float32(255))
    np.save(onnxcut.folder / "y.npy", np.broadcast_to(np.float32([10, 20, 30])[:, None, None] / 255, (3, 4, 4)))
    text = onnxcut("compare", onnxcut.save(model), "--data", "clear.png", "--expect", "y.npy").stdout
    assert "RGB in 0..255, stretched to 4 x 4" in text
