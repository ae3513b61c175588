"""Random graphs that mostly move data, in chains that are alike or nearly so, with symbolic sizes."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# A size is a tuple: what it is in each of the runs. Every node is valid in all of them.
Size = tuple[int, ...]
SYMBOLS: dict[str, Size] = {"N": (2, 5, 1), "M": (3, 1, 4)}
RUNS = range(3)
END = 2**63 - 1


def fixed(number: int) -> Size:
    return (number,) * len(RUNS)


def product(sizes: list[Size]) -> Size:
    return tuple(math.prod(size[run] for size in sizes) for run in RUNS)


def is_fixed(size: Size) -> bool:
    return len(set(size)) == 1


@dataclass
class Value:
    name: str
    shape: list[Size]


class Graph:
    """Each step takes its choices from a generator of its own, so that another lane can repeat it."""

    def __init__(self, seed: int):
        self.random = random.Random(seed)
        self.opset = self.random.choice([11, 13, 17, 18])
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.made: list[Value] = []

    def constant(self, values: object, dtype: type = np.int64) -> str:
        self.constants.append(numpy_helper.from_array(np.array(values, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, op: str, inputs: list[str], outputs: int = 1, **attributes: object) -> str:
        names = [f"t{len(self.nodes)}" + "_" * i for i in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))  # type: ignore[arg-type]
        return names[0]

    def with_list(self, op: str, x: str, name: str, numbers: list[int], outputs: int = 1, **attributes: object) -> str:
        if self.opset >= 13:
            return self.node(op, [x, self.constant(numbers)], outputs, **attributes)
        return self.node(op, [x], outputs, **{name: numbers}, **attributes)

    def input(self, shape: list[Size]) -> Value:
        self.inputs.append(Value(f"x{len(self.inputs)}", shape))
        return self.inputs[-1]

    def sizes_of(self, x: Value, axes: list[int]) -> str:
        result = self.constant([1])
        for axis in axes:
            size = self.node("Gather", [self.node("Shape", [x.name]), self.constant(axis)])
            result = self.node("Mul", [result, self.with_list("Unsqueeze", size, "axes", [0])])
        return result

    def transpose(self, x: Value, r: random.Random) -> Value:
        order = r.sample(range(len(x.shape)), len(x.shape))
        return Value(self.node("Transpose", [x.name], perm=order), [x.shape[axis] for axis in order])

    def unsqueeze(self, x: Value, r: random.Random) -> Value:
        axis = r.randint(0, len(x.shape))
        name = self.with_list("Unsqueeze", x.name, "axes", [axis - r.choice([0, len(x.shape) + 1])])
        return Value(name, [*x.shape[:axis], fixed(1), *x.shape[axis:]])

    def squeeze(self, x: Value, r: random.Random) -> Value:
        if fixed(1) not in x.shape or len(x.shape) == 1:
            return x
        axis = r.choice([axis for axis, size in enumerate(x.shape) if size == fixed(1)])
        return Value(self.with_list("Squeeze", x.name, "axes", [axis]), x.shape[:axis] + x.shape[axis + 1 :])

    def flatten(self, x: Value, r: random.Random) -> Value:
        axis = r.randint(0, len(x.shape))
        return Value(self.node("Flatten", [x.name], axis=axis), [product(x.shape[:axis]), product(x.shape[axis:])])

    def reshape(self, x: Value, r: random.Random) -> Value:
        """Joins neighbouring axes and cuts even ones in two, with a target that is computed."""
        shape, target, axis = [], [], 0
        while axis < len(x.shape):
            axes = list(range(axis, min(axis + r.choice([1, 1, 2]), len(x.shape))))
            size = product([x.shape[i] for i in axes])
            axis += len(axes)
            if is_fixed(size) and size[0] % 2 == 0 and r.random() < 0.5:
                shape += [fixed(size[0] // 2), fixed(2)][:: r.choice([1, -1])]
                target += [self.constant([part[0]]) for part in shape[-2:]]
            else:
                shape.append(size)
                target.append(self.sizes_of(x, axes))
        if r.random() < 0.5:
            target[r.randrange(len(target))] = self.constant([-1])
        return Value(self.node("Reshape", [x.name, self.node("Concat", target, axis=0)]), shape)

    def slice(self, x: Value, r: random.Random) -> Value:
        axis, step = r.randrange(len(x.shape)), r.choice([1, 1, 1, 2, -1])
        start, end = (r.choice([0, 0, 1, 2, -2]), r.choice([END, END, 1, 2, 3, -1])) if step > 0 else (-1, -END)
        count = tuple(len(range(size)[start:end:step]) for size in x.shape[axis])
        if 0 in count:
            return x
        name = self.node("Slice", [x.name, *(self.constant([number]) for number in (start, end, axis, step))])
        return Value(name, [*x.shape[:axis], count, *x.shape[axis + 1 :]])

    def gather(self, x: Value, r: random.Random) -> Value:
        axis = r.randrange(len(x.shape))
        least = min(x.shape[axis])
        shape = r.choice([[1], [2], [least], [2, 2]] + [[]] * 2 * (len(x.shape) > 1))
        count = math.prod(shape)
        indices = [i % least for i in range(count)] if r.random() < 0.4 else r.choices(range(-least, least), k=count)
        name = self.node("Gather", [x.name, self.constant(np.reshape(indices, shape))], axis=axis)
        return Value(name, [*x.shape[:axis], *map(fixed, shape), *x.shape[axis + 1 :]])

    def expand(self, x: Value, r: random.Random) -> Value:
        repeats = [r.choice([1, 1, 2]) for _ in x.shape]
        op = r.choice(["Tile", "Expand"])
        if op == "Expand":
            repeats = [repeat if size == fixed(1) else 1 for repeat, size in zip(repeats, x.shape, strict=True)]
        shape = [product([size, fixed(repeat)]) for repeat, size in zip(repeats, x.shape, strict=True)]
        return Value(self.node(op, [x.name, self.constant(repeats)]), shape)

    def pad(self, x: Value, r: random.Random) -> Value:
        pads = [r.choice([0, 0, 0, 1]) for _ in x.shape * 2]
        shape = [tuple(n + sum(pads[axis :: len(x.shape)]) for n in size) for axis, size in enumerate(x.shape)]
        return Value(self.node("Pad", [x.name, self.constant(pads)]), shape)

    def unary(self, x: Value, r: random.Random) -> Value:
        if r.random() < 0.3:
            bounds = [self.constant(bound, np.float32) for bound in (-1, self.random.choice([1, 2]))]
            return Value(self.node("Clip", [x.name, *bounds]), x.shape)
        return Value(self.node(r.choice(["Neg", "Abs", "Floor"]), [x.name]), x.shape)

    def binary(self, x: Value, r: random.Random) -> Value:
        """With a constant or an earlier value that broadcasts to x, which the lanes may share or not."""
        fitting = [
            other.name
            for other in self.made
            if len(other.shape) <= len(x.shape)
            and all(a in (b, fixed(1)) for a, b in zip(other.shape[::-1], x.shape[::-1], strict=False))
        ]
        shape = [size[0] if is_fixed(size) and r.random() < 0.5 else 1 for size in x.shape[r.randint(0, 3) :]]
        source = r if r.random() < 0.5 else self.random
        numbers = np.random.default_rng(source.randrange(99)).uniform(1, 2, shape)
        other = self.constant(numbers, np.float32)
        if fitting and r.random() < 0.6:
            other = r.choice([fitting[0], fitting[-1], fitting[-min(3, len(fitting))]])
        return Value(self.node(r.choice(["Sub", "Mul", "Add"]), [x.name, other][:: r.choice([1, -1])]), x.shape)

    def best(self, x: Value, r: random.Random) -> Value:
        """The largest along an axis, or the rows of a table that their indices name."""
        axis = r.randrange(len(x.shape))
        k = min(2, *x.shape[axis])
        name = self.node("TopK", [x.name, self.constant([k])], 2, axis=axis)
        shape = [*x.shape[:axis], fixed(k), *x.shape[axis + 1 :]]
        if r.random() < 0.5:
            return Value(name, shape)
        source = r if r.random() < 0.5 else self.random
        table = np.random.default_rng(source.randrange(99)).random((max(x.shape[axis]) + 1, 2))
        return Value(self.node("Gather", [self.constant(table, np.float32), name + "_"]), [*shape, fixed(2)])

    def join(self, parts: list[Value], r: random.Random) -> Value:
        first = parts[0].shape
        axes = [
            axis
            for axis in range(len(first))
            if all(
                len(p.shape) == len(first) and p.shape[:axis] + p.shape[axis + 1 :] == first[:axis] + first[axis + 1 :]
                for p in parts
            )
        ]
        if not axes:
            self.outputs += parts[1:]
            return parts[0]
        axis = r.choice(axes)
        total = tuple(sum(part.shape[axis][run] for part in parts) for run in RUNS)
        name = self.node("Concat", [part.name for part in parts], axis=axis - r.choice([0, len(first)]))
        return Value(name, [*first[:axis], total, *first[axis + 1 :]])

    def lanes_of(self, x: Value, r: random.Random) -> list[Value]:
        axis, count = r.randrange(len(x.shape)), r.randint(2, 4)
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        kind = r.randrange(4) if is_fixed(size) and size[0] >= count else 0
        if kind == 1 and len(x.shape) > 1:
            return [
                Value(self.node("Gather", [x.name, self.constant(i)], axis=axis), before + after) for i in range(count)
            ]
        if kind == 2:
            sizes = [size[0] // count] * (count - 1)
            sizes.append(size[0] - sum(sizes))
            name = self.with_list("Split", x.name, "split", sizes, count, axis=axis)
            return [Value(name + "_" * i, [*before, fixed(n), *after]) for i, n in enumerate(sizes)]
        if kind == 3:
            return [
                Value(
                    self.node("Slice", [x.name, *(self.constant([number]) for number in (i, END, axis, count))]),
                    [*before, fixed(len(range(i, size[0], count))), *after],
                )
                for i in range(count)
            ]
        if not all(is_fixed(size) or size in SYMBOLS.values() for size in x.shape):
            return [x, self.unary(x, r)]
        lengths = r.choice([[size], [fixed(2), fixed(3), fixed(5)], list(SYMBOLS.values())])
        return [x] + [self.input([*before, r.choice(lengths), *after]) for _ in range(count - 1)]

    def batch(self, x: Value, r: random.Random) -> Value:
        seeds = [r.randrange(10**9) for _ in range(r.randint(0, 5))]
        stack = r.randrange(10**9) if r.random() < 0.5 else None
        ends = []
        for lane in self.lanes_of(x, r):
            self.made.append(lane)
            for seed in seeds:
                lane = self.step(lane, random.Random(seed if r.random() < 0.97 else 0), nested=True)
            ends.append(self.unsqueeze(lane, random.Random(stack)) if stack else lane)
        if r.random() < 0.2 and ends[0].shape == ends[1].shape:
            return Value(self.node("Sub", [ends[0].name, ends[1].name]), ends[0].shape)
        return self.join(ends, r)

    def step(self, x: Value, r: random.Random, nested: bool = False) -> Value:
        steps: list[Callable[[Value, random.Random], Value]] = [
            self.unsqueeze,
            self.squeeze,
            self.flatten,
            self.reshape,
        ]
        steps += [self.transpose, self.transpose, self.slice, self.gather, self.expand, self.pad, self.best]
        steps += [self.unary, self.binary] * (6 if nested else 2) + [self.batch] * (1 if nested else 4)
        result = r.choice(steps)(x, r)
        if len(result.shape) > 5 or max(product(result.shape)) > 2000:
            return x
        self.made.append(result)
        if self.random.random() < 0.03:
            self.outputs.append(result)
        return result


def declared(value: Value, names: dict[Size, str]) -> onnx.ValueInfoProto:
    sizes = [size[0] if names and is_fixed(size) else names.get(size) for size in value.shape]
    return helper.make_tensor_value_info(value.name, TensorProto.FLOAT, sizes)


def move_into_branches(graph: Graph, outputs: list[Value]) -> list[Value]:
    """Puts a part of the nodes, and all that reads them, into an If that reads the rest from outside."""
    inside = {value.name for value in outputs}
    outer, inner = [], []
    for node in graph.nodes:
        if graph.random.random() < 0.05 or inside.intersection([*node.input, *node.output]):
            inside.update(node.output)
            inner.append(node)
        else:
            outer.append(node)
    branch = helper.make_graph(inner, "branch", [], [declared(value, {}) for value in outputs])
    results = [Value(f"y{i}", value.shape) for i, value in enumerate(outputs)]
    graph.nodes = [
        *outer,
        helper.make_node("ReduceMax", [graph.inputs[0].name], ["largest"], keepdims=0),
        helper.make_node("Cast", ["largest"], ["condition"], to=TensorProto.BOOL),
        helper.make_node("If", ["condition"], [y.name for y in results], then_branch=branch, else_branch=branch),
    ]
    return results


def random_model(seed: int, chains: int) -> tuple[onnx.ModelProto, list[dict[str, np.ndarray]]]:
    """A model of several unrelated chains, and its inputs for each run."""
    graph = Graph(seed)
    r = graph.random
    for _ in range(chains):
        sizes = [fixed(n) for n in (1, 1, 2, 3, 4, 4, 6)] + list(SYMBOLS.values()) * r.randint(0, 1)
        x = graph.input(r.choices(sizes, k=r.randint(1, 4)))
        graph.made = [x]
        for _ in range(r.randint(2, 7)):
            x = graph.step(x, r)
        graph.outputs.append(x)
    names = {size: name for name, size in SYMBOLS.items()}
    outputs = [Value(graph.node("Identity", [value.name]), value.shape) for value in graph.outputs]
    if seed % 4 == 3:
        outputs = move_into_branches(graph, outputs)
    proto = helper.make_graph(
        graph.nodes,
        "random",
        [declared(value, names) for value in graph.inputs],
        [declared(value, {}) for value in outputs],
        graph.constants,
    )
    numbers = np.random.default_rng(seed)
    feeds = [
        {x.name: numbers.uniform(-3, 3, [size[run] for size in x.shape]).astype(np.float32) for x in graph.inputs}
        for run in RUNS
    ]
    return helper.make_model(proto, ir_version=8, opset_imports=[helper.make_opsetid("", graph.opset)]), feeds
