"""TensorRT's and OpenMMLab's plugins: their shapes, their lowerings, and NMS given to the plugin."""

import numpy as np
import onnx
import pytest
from generated_c import split
from plugin_reference import parse_with_plugins, plugins_in, run_with_plugins
from support import op_counts, parse, run, shapes

EFFICIENT = dict(score_threshold=0.5, iou_threshold=0.5, max_output_boxes=30, plugin_version="1")
BATCHED = dict(shareLocation=1, backgroundLabelId=-1, numClasses=3, topK=40, keepTopK=30, isNormalized=1, clipBoxes=0)
BATCHED |= dict(scoreThreshold=0.5, iouThreshold=0.5)
MMDEPLOY = dict(background_label_id=-1, num_classes=3, topk=40, keep_topk=30, is_normalized=0, clip_boxes=0)
MMDEPLOY |= dict(score_threshold=0.5, iou_threshold=0.5)
ROI_ALIGN = dict(output_height=2, output_width=3, spatial_scale=0.5, sampling_ratio=0, mode="avg", aligned=1)


def plugin_model(operator, inputs, outputs, attributes, opset=17, dtype="float"):
    """One node. `inputs` has each one's shape, and an attribute of None is left out."""
    domain, _, name = operator.rpartition(".")
    declared = ", ".join(f"{dtype}[{','.join(map(str, shape))}] {key}" for key, shape in inputs.items())
    model = parse_with_plugins(
        f"g ({declared}) => ({outputs}) {{ {outputs} = {operator}({', '.join(inputs)}) }}", opset
    )
    given = {key: value for key, value in attributes.items() if value is not None}
    model.graph.node[0].CopyFrom(onnx.helper.make_node(name, inputs, outputs.split(", "), domain=domain, **given))
    return model


def efficient(b=(2, 40, 4), s=(2, 40, 3), a=None, operator="TRT.EfficientNMS_TRT", dtype="float", opset=17, **changes):
    inputs = dict(b=b, s=s) | (dict(a=a) if a else {})
    return plugin_model(operator, inputs, "count, boxes, scores, classes", EFFICIENT | changes, opset, dtype)


def batched(b=(2, 40, 1, 4), s=(2, 40, 3), operator="TRT.BatchedNMSDynamic_TRT", dtype="float", **changes):
    return plugin_model(operator, dict(b=b, s=s), "count, boxes, scores, classes", BATCHED | changes, dtype=dtype)


def mmdeploy(b=(2, 40, 1, 4), s=(2, 40, 3), **changes):
    outputs = "dets, labels, indices" if changes.get("return_index") else "dets, labels"
    return plugin_model("mmdeploy.TRTBatchedNMS", dict(b=b, s=s), outputs, MMDEPLOY | changes, 11)


def roi_align(x=(2, 3, 8, 9), r=(12, 5), opset=17, operator="mmcv.MMCVRoiAlign", **changes):
    return plugin_model(operator, dict(x=x, r=r), "y", ROI_ALIGN | changes, opset)


def feeds_for(model, seed, free_size=3):
    """Numbers on coarse grids, so that scores tie, and scores and overlaps meet their thresholds."""
    rng, feeds = np.random.default_rng(seed), {}
    for value in model.graph.input:
        shape = [dim.dim_value or free_size for dim in value.type.tensor_type.shape.dim]
        if value.name == "s":
            data = rng.integers(-1, 9, shape) / 8 * (rng.random(shape) < [1, 0.2, 0][seed % 3])
        elif value.name == "r":
            corner = rng.uniform(-4, 16, (shape[0], 2))
            sides = rng.choice([0, 0.7, 3, 11], corner.shape)
            data = np.column_stack([rng.integers(0, 2, shape[0]), corner, corner + sides])
        elif value.name == "x":
            data = rng.standard_normal(shape)
        else:
            corner = rng.integers(-1, 3, (*shape[:-1], 2))
            data = np.concatenate([corner, corner + rng.choice([-3, 3, 4, 6], corner.shape)], -1)
        feeds[value.name] = data.astype(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
    return feeds


def assert_same(original, run_result, tolerance=1e-5):
    for seed in range(3):
        feeds = feeds_for(original, seed)
        actual = run_result(feeds)
        for name, expected in run_with_plugins(original, feeds).items():
            np.testing.assert_allclose(actual[name], expected, tolerance, tolerance, err_msg=name, strict=True)


LOWERED = {
    "efficient": efficient(),
    "no domain": efficient(operator="EfficientNMS_TRT", opset=11),
    "opset 9": efficient(opset=9, b=(1, 40, 4), s=(1, 40, 3)),
    "threshold 0": efficient(score_threshold=0.0, max_output_boxes=200),
    "no suppression": efficient(iou_threshold=1.5),
    "equal boxes only": efficient(iou_threshold=1.0, max_output_boxes=100),
    "one class": efficient(s=(2, 40, 1)),
    "class boxes": efficient(b=(2, 40, 3, 4), s=(2, 40, 3, 1), background_class=1),
    "background": efficient(background_class=0),
    "background past the end": efficient(background_class=3),
    "agnostic": efficient(class_agnostic=1),
    "logits": efficient(score_activation=1, score_threshold=0.6),
    "logits at a half": efficient(score_activation=1),
    "all logits": efficient(score_activation=1, score_threshold=0.0, max_output_boxes=130),
    "centers": efficient(box_coding=1),
    "corner anchors": efficient(a=(2, 40, 4)),
    "center anchors": efficient(a=(1, 40, 4), box_coding=1, iou_threshold=0.43),
    "float16": efficient(dtype="float16", score_threshold=0.50001),
    "over 5000 candidates": efficient(b=(1, 900, 4), s=(1, 900, 9), score_threshold=0.1, max_output_boxes=900),
    "batched": batched(),
    "count of rank 1": batched(operator="BatchedNMS_TRT"),
    "top k": batched(topK=7, keepTopK=7, iouThreshold=0.1),
    "more top k than boxes": batched(topK=500, keepTopK=200),
    "pixels": batched(isNormalized=0),
    "clipped by default": batched(clipBoxes=None, backgroundLabelId=0),
    "unshared": batched(b=(2, 40, 3, 4), shareLocation=0, backgroundLabelId=2),
    "unshared top k": batched(b=(2, 40, 3, 4), s=(2, 40, 3, 1), shareLocation=0, topK=9, keepTopK=9),
    "batched float16": batched(dtype="float16"),
    "mmdeploy": mmdeploy(),
    "indices": mmdeploy(return_index=1, topk=8, keep_topk=8, background_label_id=1, iou_threshold=0.1),
    "indices of class boxes": mmdeploy(b=(2, 40, 3, 4), return_index=1, topk=-1, clip_boxes=1),
    "roi align": roi_align(),
    "free sizes": roi_align(x=("n", 3, "h", "w"), r=("k", 5), operator="mmdeploy.MMCVRoiAlign"),
    "not aligned": roi_align(aligned=0, sampling_ratio=2),
    "not aligned at opset 11": roi_align(aligned=0, opset=11),
    "aligned at opset 11": roi_align(opset=11),
    "sampled at opset 11": roi_align(opset=11, sampling_ratio=2),
    "maximum": roi_align(mode="max", sampling_ratio=2),
    "maximum at opset 11": roi_align(mode="max", sampling_ratio=3, opset=11),
}


@pytest.mark.parametrize("name", LOWERED)
def test_a_lowered_plugin_gives_the_same_results(onnxcut, name):
    model = LOWERED[name]
    flags = ["--target", "onnxruntime"] if name == "opset 9" else ["--lower", model.graph.node[0].op_type]
    result = onnxcut.apply(model, *flags)
    assert not plugins_in(result)
    assert_same(model, lambda feeds: run(result, feeds))


@pytest.mark.parametrize("target", ["onnxruntime", "tflite", "openvino", "npu", "tensorrt-rtx"])
@pytest.mark.parametrize("name", ["center anchors", "top k", "indices of class boxes", "aligned at opset 11"])
def test_a_target_without_the_plugin_lowers_it(onnxcut, name, target):
    result = onnxcut.apply(LOWERED[name], "--target", target, "--no-verify")
    assert not plugins_in(result)
    assert_same(LOWERED[name], lambda feeds: run(result, feeds), 1e-4)


def test_a_target_raises_the_opset_for_a_real_roi_align(onnxcut):
    result = onnxcut.apply(LOWERED["aligned at opset 11"], "--target", "onnxruntime")
    assert op_counts(result)["RoiAlign"] == 1 and "The opset is 16 now" in onnxcut.last.stdout


KEPT = [
    (efficient(("n", 40, 4), ("m", 40, 3)), dict(count=["n", 1], boxes=["n", 30, 4], classes=["n", 30])),
    (efficient(operator="EfficientNMS_TRT", opset=19), dict(count=[2, 1], scores=[2, 30])),
    (batched(("n", "k", 1, 4), ("m", "k", 3)), dict(count=["n", 1], boxes=["n", 30, 4], scores=["n", 30])),
    (batched(operator="trt.plugins.BatchedNMS_TRT"), dict(count=[2], classes=[2, 30])),
    (mmdeploy(("n", 40, 1, 4), ("m", 40, 3), return_index=1), dict(dets=["n", 30, 5], indices=["n", 30])),
    (roi_align(r=("k", 5), opset=11), dict(y=["k", 3, 2, 3])),
]


@pytest.mark.parametrize(("model", "expected"), KEPT)
def test_tensorrt_keeps_a_plugin_and_knows_its_shapes(onnxcut, model, expected):
    result = onnxcut.apply(model, "--target", "tensorrt", checks=bool(model.graph.node[0].domain))
    (kept,), (plugin,) = result.graph.node, model.graph.node
    assert (kept.domain, kept.op_type, kept.attribute) == (plugin.domain, plugin.op_type, plugin.attribute)
    assert expected.items() <= shapes(result.graph.output).items()


def test_classes_keep_their_declared_type(onnxcut):
    model = batched()
    model.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.INT32
    result = onnxcut.apply(model, "--target", "onnxruntime")
    assert run(result, feeds_for(model, 0))["classes"].dtype == np.int32


def test_a_plugin_with_other_outputs_is_passed_through(onnxcut):
    model = parse_with_plugins("g (float[1,9,4] b) => (int32[1,5] i) { n, x, s, c, i = TRT.EfficientNMS_TRT(b, b) }")
    assert shapes(onnxcut.apply(model).graph.output) == {"i": [1, 5]}
    assert "published plugin" in onnxcut.refuses(model, "--lower", "EfficientNMS_TRT", status=1)


REFUSED = {
    "must have fixed shapes": efficient((1, "n", 4), (1, "n", 3)),
    "'iou_threshold'": efficient(iou_threshold=None),
    "lie apart": efficient(iou_threshold=0.0),
    "version 1": efficient(plugin_version="2"),
    "'box_coding'": efficient(box_coding=2),
    "do not fit its scores": efficient(s=(2, 41, 3)),
    "its anchors": efficient(a=(1, 39, 4)),
    "unwritten": batched(topK=10),
    "keeps 50 of 40": mmdeploy(topk=100, keep_topk=50),
    "set to 4 classes": batched(numClasses=4),
    "'shareLocation'": batched(shareLocation=0),
    "'isNormalized'": batched(isNormalized=None),
    "'caffeSemantics'": batched(isNormalized=0, caffeSemantics=0),
    "'scoreBits'": batched(dtype="float16", scoreBits=8),
    "negative score threshold": mmdeploy(score_threshold=-1.0),
    "fixed 'sampling_ratio'": roi_align(mode="max"),
    "five columns": roi_align(r=(12, 4)),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_reproduced_is_refused(onnxcut, reason):
    plugin = REFUSED[reason].graph.node[0].op_type
    for flags in (["--lower", plugin], ["--target", "onnxruntime"]):
        message = onnxcut.refuses(REFUSED[reason], *flags, status=1)
        assert plugin in message and reason in message
        assert ("--input-shape" in message) == ("shapes" in reason)


def detector(tail, outputs, batch=1):
    """Boxes `b` [batch, 64, 4] and scores `s` [batch, 64, 3] from two convolutions."""
    rng = np.random.default_rng(0)
    return parse_with_plugins(
        f"""g (float[{batch},3,8,8] x) => ({outputs})
        <int64[3] four = {{0,4,64}}, int64[3] three = {{0,3,64}}, int64[1] axis = {{2}}> {{
            c = Conv(x, v) e = Exp(c) f = Reshape(e, four) b = Transpose<perm=[0,2,1]>(f)
            d = Conv(x, w) g = Reshape(d, three) by_class = Sigmoid(g) s = Transpose<perm=[0,2,1]>(by_class)
            {tail} }}""",
        v=rng.standard_normal((4, 3, 1, 1)).astype("f") / 2,
        w=rng.standard_normal((3, 3, 1, 1)).astype("f"),
    )


TAILS = {
    "EfficientNMS_TRT": (
        "n, boxes, scores, classes = TRT.EfficientNMS_TRT<score_threshold=0.6, iou_threshold=0.3,"
        " max_output_boxes=20>(b, s)",
        "n, boxes, scores, classes",
    ),
    "TRTBatchedNMS": (
        "u = Unsqueeze(b, axis) dets, labels = mmdeploy.TRTBatchedNMS<background_label_id=-1, num_classes=3, topk=20,"
        " keep_topk=20, clip_boxes=0, score_threshold=0.6, iou_threshold=0.3>(u, s)",
        "dets, labels",
    ),
}
DETECTORS = {plugin: detector(*tail) for plugin, tail in TAILS.items()}


@pytest.mark.parametrize("target", [None, "onnxruntime", "openvino", "tensorrt-rtx"])
@pytest.mark.parametrize("plugin", TAILS)
def test_a_lowered_plugin_keeps_a_symbolic_batch(onnxcut, plugin, target):
    model = detector(*TAILS[plugin], batch="batch")
    result = onnxcut.apply(model, *(["--target", target] if target else ["--lower", plugin]))
    assert not plugins_in(result) and "not verified" not in onnxcut.last.stdout
    assert all(shape[0] == "batch" for shape in shapes(result.graph.output).values())
    assert_same(model, lambda feeds: run(result, feeds), 1e-4)


def test_the_nms_step_gives_the_plugin_a_symbolic_batch(onnxcut):
    step = dict(step="nms", boxes="b", scores="s", layout="efficientnms", score_threshold=0.6, plugin=True)
    onnxcut(onnxcut.save(detector("", "b, s", batch="batch")), "-o", "kept.onnx", *onnxcut._recipe([step]))
    kept = onnx.load(onnxcut.folder / "kept.onnx")
    assert op_counts(kept)["EfficientNMS_TRT"] == 1
    assert shapes(kept.graph.output)["det_boxes"] == ["batch", 100, 4]
    result = onnxcut.apply(kept, "--target", "onnxruntime")
    assert_same(kept, lambda feeds: run(result, feeds), 1e-4)


@pytest.mark.parametrize("target", ["tensorrt", "tflite"])
@pytest.mark.parametrize("plugin", DETECTORS)
def test_the_summary_says_that_the_plugin_did_not_run(onnxcut, plugin, target):
    onnxcut.apply(DETECTORS[plugin], "--target", target)
    assert "verified: " in onnxcut.last.stdout and "not verified" not in onnxcut.last.stdout
    assert f"not checked: the results of {plugin} itself" in onnxcut.last.stdout


def test_a_plugin_that_nothing_stands_in_for_is_not_verified(onnxcut):
    onnxcut.apply(REFUSED["version 1"], "--target", "tensorrt")
    assert "not verified" in onnxcut.last.stdout and "in its place" not in onnxcut.last.stdout


@pytest.mark.parametrize("plugin", DETECTORS)
def test_split_puts_a_lowered_plugin_on_the_host(onnxcut, plugin):
    parts = split(onnxcut, DETECTORS[plugin], "--emit", "c", "--target", "rknn", "--lower", plugin)
    assert [part["kind"] for part in parts.parts] == ["network", "host"]
    for as_c in (False, True):
        assert_same(DETECTORS[plugin], lambda feeds, as_c=as_c: parts.run(feeds, as_c), 1e-4)


def test_split_refuses_a_plugin_that_stays(onnxcut):
    assert "version 1" in onnxcut("split", onnxcut.save(REFUSED["version 1"]), status=1).stderr


def standard_nms(classes, iou="0.5"):
    return parse(
        f"""g (float[2,40,4] b, float[2,40,{classes}] s) => (int64[?,3] y)
        <int64[1] most = {{9}}, float[1] iou = {{{iou}}}, float[1] low = {{-0.1}}> {{
            t = Transpose<perm=[0,2,1]>(s) y = NonMaxSuppression(b, t, most, iou, low) }}"""
    )


@pytest.mark.parametrize(("classes", "iou", "plugins"), [(1, "0.5", 2), (1, "0.0", 2), (2, "0.25", 4), (6, "0.5", 2)])
def test_standard_nms_can_go_into_the_plugin(onnxcut, classes, iou, plugins):
    model = standard_nms(classes, iou)
    result = onnxcut.apply(model, "--target", "tensorrt", "--set", "plugin=true")
    assert "not verified" not in onnxcut.last.stdout
    assert (op_counts(result)["EfficientNMS_TRT"], op_counts(result)["NonMaxSuppression"]) == (plugins, 0)
    for seed in range(3):
        feeds = feeds_for(model, seed)
        actual = run_with_plugins(result, feeds)
        np.testing.assert_array_equal(actual["y"][: actual["num_detections"][0]], run(model, feeds)["y"])


def test_only_a_target_with_the_plugin_takes_it(onnxcut):
    assert "has no EfficientNMS_TRT" in onnxcut.refuses(standard_nms(1), "--target", "tflite", "--set", "plugin=true")
