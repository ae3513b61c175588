"""One case for each step and command: a model and a command line, both generated for a given size."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

Step = dict[str, Any]


@dataclass(frozen=True)
class Job:
    model: onnx.ModelProto
    flags: str = ""
    steps: Sequence[Step] = ()
    command: str = ""  # For `join`, the model is first split with `flags`.

    def recipe(self) -> str:
        return json.dumps({"version": 1, "steps": self.steps})


@dataclass(frozen=True)
class Case:
    name: str
    unit: str
    usual: int
    job: Callable[[int], Job] = field(repr=False)


def parse(
    inputs: str, outputs: str, nodes: Iterable[str], stored: str = "", **shapes: Sequence[int]
) -> onnx.ModelProto:
    """`stored` declares constants in ONNX text, and `shapes` gives the shapes of random weights."""
    body = "\n".join(nodes)
    domains = ', "TRT" : 1' if "TRT." in body else ""
    head = f'<ir_version: 8, opset_import: ["" : 17{domains}]> g ({inputs}) => ({outputs})'
    model = onnx.parser.parse_model(f"{head} {f'<{stored}>' if stored else ''} {{ {body} }}")
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        model.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), name))
    return model


def repeated(block: str, count: int) -> list[str]:
    """`#` stands for the block's number, and `$` for the next one's."""
    return [block.replace("#", str(i)).replace("$", str(i + 1)) for i in range(count)]


def chain_of(block: str, count: int, tensor: str, stored: str = "", **shapes: Sequence[int]) -> onnx.ModelProto:
    """Each block computes v$ from v#."""
    return parse(f"{tensor} v0", f"{tensor} v{count}", repeated(block, count), stored, **shapes)


def network(nodes: int, tensor: str = "float[1,3,8,8]") -> onnx.ModelProto:
    block = "c# = Conv<pads=[1,1,1,1]>(v#, w)  r# = LeakyRelu<alpha=0.1>(c#)  s# = Add(r#, v#)  v$ = Tanh(s#)"
    return chain_of(block, nodes // 4, tensor, w=(3, 3, 3, 3))


def transformer(nodes: int) -> onnx.ModelProto:
    block = """n# = LayerNormalization(v#, gain)  q# = MatMul(n#, w)  a# = Einsum<equation="bik,bjk->bij">(q#, n#)
        p# = Softmax(a#)  m# = MatMul(p#, n#)  r# = Reshape(m#, windows)  t# = Transpose<perm=[0,1,3,2,4,5]>(r#)
        u# = Reshape(t#, rows)  h# = HardSwish(u#)  v$ = Add(h#, v#)"""
    stored = "int64[6] windows = {1,2,2,2,2,8}, int64[3] rows = {1,16,8}"
    return chain_of(block, nodes // 10, "float[1,16,8]", stored, gain=(8,), w=(8, 8))


def float16_chain(nodes: int) -> onnx.ModelProto:
    return chain_of("s# = Sin(v#)  v$ = Add(s#, v#)", nodes // 2, "float16[1,8]")


def indices(nodes: int) -> onnx.ModelProto:
    block = "i# = ArgMax<axis=1>(v#)  j# = Min(i#, last)  g# = GatherElements<axis=1>(v#, j#)  v$ = Sub(v#, g#)"
    return chain_of(block, nodes // 4, "float[4,8]", "int64 last = {6}")


def outputs(count: int) -> onnx.ModelProto:
    nodes = [f"v{i} = LeakyRelu<alpha={i + 2}.0>(x)" for i in range(count)]
    return parse("float[1,4] x", ", ".join(repeated("float[1,4] v#", count)), nodes)


def inputs(count: int) -> onnx.ModelProto:
    return parse(", ".join(repeated("float[n,4] v#", count)), "float[n,4] y", [f"y = Sum({', '.join(names(count))})"])


def names(count: int) -> list[str]:
    return repeated("v#", count)


NMS_CONSTANTS = "int64[1] k = {100}, float[1] iou = {0.5}, float[1] low = {0.3}, int64 one = {1}, int64 two = {2}"
NMS = "kept = NonMaxSuppression(b, s, k, iou, low)  rows = Gather<axis=1>(kept, two)  boxes = Gather<axis=1>(b, rows)"


def nms(boxes: int, classes: int = 80) -> onnx.ModelProto:
    return parse(f"float[1,{boxes},4] b, float[1,{classes},{boxes}] s", "float[1,n,4] boxes", [NMS], NMS_CONSTANTS)


def nms_for_each_class(classes: int) -> onnx.ModelProto:
    """The graph that tracing a loop over the classes produces."""
    block = """i# = Constant<value_ints=[#]>()  s# = Gather<axis=1>(s, i#)  n# = NonMaxSuppression(b, s#, k, iou, low)
        r# = Gather<axis=1>(n#, two)  v# = Gather<axis=1>(b, r#)"""
    nodes = [*repeated(block, classes), f"boxes = Concat<axis=1>({', '.join(names(classes))})"]
    return parse(f"float[1,200,4] b, float[1,{classes},200] s", "float[1,n,4] boxes", nodes, NMS_CONSTANTS)


def oriented(boxes: int) -> onnx.ModelProto:
    given = f"float[1,{boxes},4] b, float[1,{boxes},15] s, float[1,{boxes},1] a"
    return parse(given, f"float[1,{boxes},15] scores", ["scores = Sigmoid(s)"])


def plugin(boxes: int) -> onnx.ModelProto:
    node = """n, boxes, scores, classes = TRT.EfficientNMS_TRT<background_class=-1, box_coding=0, iou_threshold=0.65,
        max_output_boxes=100, plugin_version="1", score_activation=0, score_threshold=0.4>(b, s)"""
    results = "int32[1,1] n, float[1,100,4] boxes, float[1,100] scores, int32[1,100] classes"
    return parse(f"float[1,{boxes},4] b, float[1,{boxes},80] s", results, [node])


def detector(nodes: int = 4, boxes: int = 100, batch: int | str = 1) -> onnx.ModelProto:
    """A network with a head of [batch, 4 + 80, boxes], where `boxes` is a multiple of 10."""
    layers = repeated("c# = Conv(v#, w)  v$ = Tanh(c#)", nodes // 2)
    head = f"""head = Conv(v{nodes // 2}, head_w)  flat = Reshape(head, rows)  box, logits = Split<axis=1>(flat, parts)
        pixels = Exp(box)  scores = Sigmoid(logits)  output0 = Concat<axis=1>(pixels, scores)"""
    return parse(
        f"float[{batch},3,{boxes // 10},10] v0",
        f"float[{batch},84,{boxes}] output0",
        [*layers, head],
        f"int64[3] rows = {{-1,84,{boxes}}}, int64[2] parts = {{4,80}}",
        w=(3, 3, 1, 1),
        head_w=(84, 3, 1, 1),
    )


def long_tail(nodes: int) -> onnx.ModelProto:
    """One layer, and then only post-processing."""
    tail = repeated("s# = Sigmoid(v#)  m# = Mul(s#, v#)  t# = ReduceMax<axes=[1]>(m#)  v$ = Sub(m#, t#)", nodes // 4)
    layer = "c = MatMul(x, w)  v0, places = TopK(c, k)"
    return parse("float[1,8] x", f"float[1,4] v{nodes // 4}", [layer, *tail], "int64[1] k = {4}", w=(8, 8))


def stages(count: int) -> onnx.ModelProto:
    """Layers alternate with TopKs, so each node is a stage."""
    block = "c# = MatMul(v#, w)  v$, places# = TopK(c#, k)"
    return chain_of(block, count // 2, "float[1,4]", "int64[1] k = {4}", w=(4, 8))


def on_nodes(name: str, flags: str = "", model: Callable[[int], onnx.ModelProto] = network, command: str = "") -> Case:
    return Case(name, "nodes", 2000, lambda n: Job(model(n), flags, command=command))


def one_step(step: str, model: Callable[[int], onnx.ModelProto] = network, **arguments: Any) -> Case:
    return Case(step, "nodes", 2000, lambda n: Job(model(n), steps=[{"step": step, **arguments}]))


def many_steps(step: str, arguments: Callable[[int], Step]) -> Case:
    """The model grows with the recipe: there is a step for each of its blocks."""
    return Case(
        step, "steps", 400, lambda n: Job(network(4 * n), steps=[{"step": step} | arguments(i) for i in range(n)])
    )


def on_outputs(step: str, arguments: Callable[[list[str]], Step]) -> Case:
    return Case(step, "outputs", 1600, lambda n: Job(outputs(n), steps=[{"step": step} | arguments(names(n))]))


def on_boxes(name: str, flags: str, command: str = "", batch: int | str = 1) -> Case:
    return Case(name, "boxes", 8400, lambda n: Job(detector(4, n, batch), f"{flags} --no-verify", command=command))


NEGATE = "(x) => (y) { y = Neg(x) }"
ORIENTED_NMS = {"step": "nms", "boxes": "b", "scores": "scores", "angles": "a"}
YOLO = "--recipe yolov8 --set classes=80"
TAIL_TARGETS = ("onnxruntime", "openvino", "tensorrt", "tensorrt-rtx", "tflite", "qnn", "mnn", "npu")
NETWORK_TARGETS = ("rknn", "ncnn", "ethos-u")


def target_on_nms(target: str) -> list[Case]:
    flags = f"--target {target} --no-verify"
    return [
        Case(f"--target {target}", "boxes", 8400, lambda n: Job(nms(n), flags)),
        Case(f"--target {target}", "classes", 128, lambda n: Job(nms(200, n), flags)),
    ]


CASES = [
    many_steps("insert", lambda i: {"after": f"r{i}", "text": NEGATE}),
    many_steps("replace", lambda i: {"inputs": f"c{i}", "outputs": f"r{i}", "text": NEGATE}),
    many_steps("rename", lambda i: {"tensors": {f"r{i}": f"renamed{i}"}}),
    many_steps("set_attribute", lambda i: {"nodes": f"r{i}", "attributes": {"alpha": 0.2}}),
    many_steps("set_constant", lambda i: {"nodes": f"s{i}", "input": "0", "value": i}),
    many_steps("remove_node", lambda i: {"nodes": f"r{i}"}),
    on_outputs("rename", lambda names: {"tensors": {name: f"new_{name}" for name in names}}),
    on_outputs("reorder", lambda names: {"outputs": names[::-1]}),
    on_outputs("remove_outputs", lambda names: {"outputs": names[::2]}),
    on_outputs("cut", lambda names: {"outputs": names[::2]}),
    on_outputs("set_output_type", lambda names: {"outputs": names, "type": "float16"}),
    Case("--verify", "outputs", 1600, lambda n: Job(outputs(n), "--verify")),
    Case("--outputs --verify", "outputs", 1600, lambda n: Job(outputs(n), "--outputs re:[02468]$ --verify")),
    Case("--dim --verify", "inputs", 400, lambda n: Job(inputs(n), "--dim n=2 --verify")),
    on_nodes("--verify", "--verify"),
    one_step("add_outputs", outputs="op:LeakyRelu"),
    one_step("rewrite", pattern="(x) => (y) { y = Tanh(x) }", replacement=NEGATE),
    one_step("preprocess", scale=0.5),
    one_step("set_layout", layout="NHWC"),
    one_step("set_batch", size="n"),
    one_step("float16"),
    one_step("float32", float16_chain),
    one_step("int32", indices),
    one_step("limit_rank", transformer),
    Case("float16 --verify", "nodes", 800, lambda n: Job(network(n), "--recipe float16 --verify")),
    on_nodes("--input-shape", "--input-shape 1,3,16,16"),
    on_nodes("--lower", "--lower Einsum LayerNormalization HardSwish", transformer),
    on_nodes("--opset", "--opset 11", transformer),
    on_nodes("inspect", command="inspect"),
    on_nodes("split", f"{YOLO} --no-verify", detector, "split"),
    on_nodes("split --parts 8", "--parts 8", command="split"),
    on_nodes("split --emit c", "--emit c", long_tail, "split"),
    on_nodes("join", f"{YOLO} --no-verify", detector, "join"),
    Case("split --emit c", "parts", 40, lambda n: Job(stages(n), "--emit c", command="split")),
    Case("join", "parts", 40, lambda n: Job(stages(n), command="join")),
    on_boxes("split --emit c", f"{YOLO} --emit c", "split"),
    on_nodes("nms, verified", YOLO, detector),
    on_boxes("nms", YOLO),
    Case("nms, oriented", "boxes", 8400, lambda n: Job(oriented(n), "--no-verify", [ORIENTED_NMS])),
    on_boxes("nms, as a plugin", f"{YOLO} --target tensorrt --set plugin=true"),
    on_boxes("nms, symbolic batch", YOLO, batch="n"),
    on_nodes("nms, symbolic batch", f"{YOLO} --no-verify", lambda n: detector(n, batch="n")),
    Case("nms, fixed batch", "images", 8, lambda n: Job(detector(batch=n), f"{YOLO} --no-verify")),
    on_boxes("nms, set_batch", f"{YOLO} --recipe set_batch --set size=n"),
    on_boxes("letterbox", f"{YOLO} --set letterbox=any"),
    on_nodes("letterbox", f"{YOLO} --set letterbox=any --no-verify", detector),
    Case("--lower, a plugin", "boxes", 8400, lambda n: Job(plugin(n), "--lower EfficientNMS_TRT --no-verify")),
    Case("--static, verified", "boxes", 8400, lambda n: Job(nms(n), "--static")),
    Case("--static, verified", "classes", 128, lambda n: Job(nms(200, n), "--static")),
    Case("--static, an NMS each", "classes", 128, lambda n: Job(nms_for_each_class(n), "--static --no-verify")),
    *(case for target in TAIL_TARGETS for case in target_on_nms(target)),
    *(
        on_nodes(f"--target {target}", f"--target {target} --allow-unsupported --no-verify", transformer)
        for target in TAIL_TARGETS + NETWORK_TARGETS
    ),
]
