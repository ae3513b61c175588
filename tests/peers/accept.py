"""Runs a real exporter with onnxcut in the place of onnxslim or onnxsim, or the manual's calls beside the peers' own.

accept.py ultralytics | optimum | onnx2tf | manual, each in an environment that has that tool.
"""

import logging
import os
import sys
import tempfile

import numpy as np
import onnx
import onnxcut
import onnxruntime


class Runs(logging.Handler):
    """The reports of onnxcut's runs: exporters swallow a simplifier's failure, so each check counts these."""

    def __init__(self):
        super().__init__()
        self.reports = []
        logging.getLogger("onnxcut").setLevel(logging.INFO)
        logging.getLogger("onnxcut").addHandler(self)
        logging.getLogger("onnxcut").propagate = False

    def emit(self, record):
        self.reports.append(record.args)

    def take(self, count):
        reports, self.reports = self.reports, []
        assert len(reports) == count, f"onnxcut ran {len(reports)} times, not {count}"
        return ", ".join(f"{report['before']['operators']} -> {report['after']['operators']}" for report in reports)


def run(model, feeds):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"]).run(None, feeds)


def ultralytics():
    os.environ.update(YOLO_AUTOINSTALL="false", YOLO_OFFLINE="true", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=os.getcwd())
    onnxcut.stand_in()
    import torch
    from ultralytics import YOLO

    runs, random = Runs(), np.random.default_rng(0)
    for config, options in [
        ("yolov8n", {}),
        ("yolo11n-seg", {"dynamic": True}),
        ("yolov8n-pose", {"nms": True, "conf": 0.001}),
        ("yolo26n", {}),
    ]:
        torch.manual_seed(0)
        yolo = YOLO(f"{config}.yaml")
        for layer in yolo.model.modules():  # With its first statistics, every output would be its bias.
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        yolo.model.train()(torch.rand(4, 3, 128, 128))
        plain = onnx.load(yolo.export(format="onnx", imgsz=128, simplify=False, **options))
        path = yolo.export(format="onnx", imgsz=128, simplify=True, **options)
        counts = runs.take(1)
        images = random.random((2, 3, 96, 160) if options.get("dynamic") else (1, 3, 128, 128), np.float32)
        for expected, actual in zip(run(plain, {"images": images}), run(path, {"images": images}), strict=True):
            assert np.ptp(expected) > 0
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)
        assert len(YOLO(path).predict(np.zeros((100, 120, 3), np.uint8), imgsz=128)) == 1
        print(f"{config} {options}: {counts} nodes, the same outputs")


def optimum():
    onnxcut.stand_in()
    from optimum.exporters.onnx import main_export
    from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSeq2SeqLM
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

    runs = Runs()
    for name, task, files, in_torch, in_onnx in [
        ("google-t5/t5-small", "text2text-generation-with-past", 3, AutoModelForSeq2SeqLM, ORTModelForSeq2SeqLM),
        (
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            "text-generation-with-past",
            1,
            AutoModelForCausalLM,
            ORTModelForCausalLM,
        ),
    ]:
        # Optimum merges the slimmed decoders, and validates each file against PyTorch.
        with tempfile.TemporaryDirectory(dir=".") as folder:
            main_export(name, folder, task=task, slim=True)
            counts = runs.take(files)
            prompt = AutoTokenizer.from_pretrained(name)(
                "translate English to German: The house is small.", return_tensors="pt"
            )
            expected, actual = (
                kind.from_pretrained(source).generate(**prompt, max_new_tokens=16, do_sample=False).tolist()
                for kind, source in [(in_torch, name), (in_onnx, folder)]
            )
        assert actual == expected, (actual, expected)
        print(f"{name}: {counts} nodes, the same {len(actual[0])} tokens")


def onnx2tf():
    onnxcut.stand_in()
    from ai_edge_litert.interpreter import Interpreter
    from onnx2tf import convert

    random = np.random.default_rng(0)
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]> g (float[n,2,h,w] x) => (float[n,k] y) {
      c = Conv(x, weight) r = Relu(c) s = Shape<end = 1>(r) rest = Constant<value_ints = [-1]>()
      t = Concat<axis = 0>(s, rest) y = Reshape(r, t) }""")
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(random.standard_normal((4, 2, 3, 3), np.float32), "weight")
    )
    onnx.save(model, "model.onnx")
    convert(
        "model.onnx",
        output_folder_path="out",
        overwrite_input_shape=["x:1,2,8,8"],
        no_large_tensor=True,
        verbosity="error",
    )
    assert [node.op_type for node in onnx.load("model.onnx").graph.node] == ["Conv", "Relu", "Reshape"]
    image = random.random((1, 2, 8, 8), np.float32)
    interpreter = Interpreter("out/model_float32.tflite")
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image.transpose(0, 2, 3, 1))
    interpreter.invoke()
    actual = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(actual, run(model, {"x": image})[0], atol=1e-4)
    print("onnx2tf: 6 -> 3 nodes, the same output in LiteRT")


def outline(model):
    def end(value):
        tensor = value.type.tensor_type
        return value.name, tensor.elem_type, len(tensor.shape.dim)

    nodes = sorted((node.op_type, [attribute.name for attribute in node.attribute]) for node in model.graph.node)
    sizes = [[size.dim_value for size in value.type.tensor_type.shape.dim] for value in model.graph.input]
    return [end(value) for value in model.graph.input], sizes, [value.name for value in model.graph.output], nodes


def manual():
    import onnx_graphsurgeon as gs
    import onnxsim
    import onnxslim
    from coming_from import edit_with_onnxcut, rows, sample_model

    onnx.save(sample_model(), "in.onnx")
    surgery, calls = rows("onnx-graphsurgeon 0.6"), rows("Their Python calls")
    for theirs, ours in surgery + calls:
        graph = gs.import_onnx(sample_model())
        scope = {"graph": graph, "node": graph.nodes[2], "proto": sample_model(), **graph.tensors()}
        scope.update(gs=gs, np=np, onnx=onnx, onnxsim=onnxsim, onnxslim=onnxslim)
        for name in "ab":  # graphsurgeon infers nothing.
            scope[name].dtype, scope[name].shape = np.float32, ["n", 2]
        exec(theirs, scope)
        edited = onnxcut.load(edit_with_onnxcut(ours))
        edited.graph.remove_dead_code()
        actual = edited.to_proto()
        expected = scope["proto"] if (theirs, ours) in calls else gs.export_onnx(scope["graph"].cleanup().toposort())
        expected.ir_version = actual.ir_version
        assert outline(actual) == outline(expected), (ours, outline(actual), outline(expected))
        assert "_TRT" in ours or onnxcut.compare(expected, actual), ours
    print(f"The manual's {len(surgery)} edits and {len(calls)} calls give what graphsurgeon's and the peers' do")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        {check.__name__: check for check in (ultralytics, optimum, onnx2tf, manual)}[sys.argv[1]]()
