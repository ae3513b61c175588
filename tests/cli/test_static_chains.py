"""Random chains of data-dependent operators: the static model must give what ONNX Runtime gives for the original."""

import os

import numpy as np
import onnx
import pytest
from detections import require_static
from harness import Failure, Runner
from onnx import TensorProto, helper, numpy_helper

ROWS = 7
LAST = 2**63 - 1


class Chain:
    """Builds a model over a table of `key` [n], `box` [n, 3] and `tag` [n], whose n changes from step to step."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick(11, 13, 17, 18)
        self.nodes, self.constants, self.made, self.totals = [], [], 0, []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def name(self):
        self.made += 1
        return f"t{self.made}"

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, [self.operand(x) for x in inputs], names, **attributes))
        return names[0] if outputs == 1 else names

    def operand(self, x):
        if isinstance(x, str):
            return x
        array = np.array(x)
        self.constants.append(numpy_helper.from_array(array.astype("f") if array.dtype == "d" else array, self.name()))
        return self.constants[-1].name

    def with_axes(self, kind, x, axes, **attributes):
        since = 18 if kind.startswith("Reduce") and kind != "ReduceSum" else 13
        return (
            self.op(kind, x, axes, **attributes) if self.opset >= since else self.op(kind, x, axes=axes, **attributes)
        )

    def count(self, table):
        return self.op("Gather", self.op("Shape", self.pick(*table)), [0])

    def at_most(self, table, limit):
        return self.with_axes("ReduceMin", self.op("Concat", self.count(table), [limit], axis=0), [0])

    def places(self, mask):
        return self.with_axes("Squeeze", self.op("NonZero", mask), [0])

    def take(self, table, rows):
        return [self.op("Gather", column, rows) for column in table]

    def keep(self, table, mask):
        style = self.pick("gather", "gather_nd", "compress")
        if style == "compress":
            return [self.op("Compress", column, mask, axis=0) for column in table]
        if style == "gather":
            return self.take(table, self.places(mask))
        rows = self.op("Transpose", self.op("NonZero", mask))
        return [self.op("GatherND", column, rows) for column in table]

    def condition(self, table):
        column = self.pick(table[0], self.op("Gather", table[1], 1, axis=1))
        return self.op(self.pick("Greater", "Less"), column, self.pick(-1.5, 0.0, 1.0))

    def start(self):
        return self.keep(["key", "box", "tag"], self.pick("gate", "other_gate"))

    def step_filter(self, table):
        return self.keep(table, self.condition(table))

    def step_sort(self, table):
        k = self.pick(self.count(table), self.at_most(table, int(self.rng.integers(1, 6))))
        keys, rows = self.op("TopK", table[0], k, outputs=2, largest=self.pick(1, 1, 0))
        return [keys, self.op("Gather", table[1], rows), self.pick(rows, self.op("Gather", table[2], rows))]

    def step_slice(self, table):
        half = self.op("Div", self.count(table), [2])
        start, end, step = self.pick(
            ([0], [3], 1), ([0], [3], 1), ([1], [LAST], 1), ([-2], [LAST], 1), ([0], [-1], 2), ([-1], [-LAST], -1),
            ([0], half, 1), (half, [LAST], 1), ([4], [0], -2),
        )  # fmt: skip
        return [self.op("Slice", column, start, end, [0], [step]) for column in table]

    def step_concat(self, table):
        other = self.pick(self.start, lambda: self.step_filter(table), lambda: [[0.5], [[1.0, 2.0, -1.0]], [9]])()
        first, second = self.pick((table, other), (other, table))
        return [self.op("Concat", a, b, axis=0) for a, b in zip(first, second, strict=True)]

    def step_split(self, table):
        if self.opset < 13:
            return table
        other = self.start()
        sizes = self.op("Concat", self.count(other), self.count(table), axis=0)
        joined = [self.op("Concat", a, b, axis=0) for a, b in zip(other, table, strict=True)]
        return [self.op("Split", self.op("Add", x, x), sizes, outputs=2)[1] for x in joined]

    def step_gather(self, table):
        n = self.with_axes("Squeeze", self.count(table), [0])
        rows = self.op("Range", 0, n, 1)
        rows = self.pick(rows, self.op("Sub", -1, rows), self.op("Div", rows, 2))
        return self.take(table, rows)

    def step_number_rows(self, table):
        rows = self.places(self.condition(table))
        return [*self.take(table[:2], rows), self.op("Mod", self.op("Div", 100, self.op("Add", rows, 1)), 7)]

    def step_cells(self, table):
        cells = self.op("Transpose", self.op("NonZero", self.op("Greater", table[1], 0.0)))
        rows, columns = (self.op("Gather", cells, i, axis=1) for i in range(2))
        tags = self.op("Add", self.op("Mul", rows, 10), columns)
        return [self.op("GatherND", table[1], cells), self.op("Gather", table[1], rows), tags]

    def step_scatter(self, table):
        key, box, tag = table
        rows = self.pick(self.places(self.condition(table)), self.op("TopK", key, self.at_most(table, 2), outputs=2)[1])
        updates = self.op("Add", self.op("Gather", box, rows), 0.5)
        column = self.with_axes("Unsqueeze", rows, [1])
        if self.pick(True, False):
            return [key, self.op("ScatterND", box, column, updates), tag]
        return [
            key,
            self.op("ScatterElements", box, self.op("Expand", column, self.op("Shape", updates)), updates),
            tag,
        ]

    def step_reduce(self, table):
        key, box, tag = table
        kind = self.pick("ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceMean")
        total = self.with_axes(kind, box, self.pick([0], [0, 1], [1]), keepdims=1)
        self.totals.append(self.with_axes("ReduceSum", tag, [0]))
        return [key, self.op("Min", self.op("Max", self.op("Sub", box, self.op("Floor", total)), -3.0), 3.0), tag]

    def step_cumulate(self, table):
        return [table[0], self.op("CumSum", table[1], 0, reverse=self.pick(0, 1)), table[2]]

    def step_reshape(self, table):
        flat = self.op("Reshape", self.pick(table[1], self.op("Transpose", table[1])), [-1])
        return [table[0], self.op("Reshape", self.op("Neg", flat), [-1, 3]), table[2]]

    def step_nms(self, table):
        key, box, tag = table
        corners = self.op("Concat", box, self.op("Gather", box, [0], axis=1), axis=1)
        scores = self.pick(self.with_axes("Unsqueeze", key, [0]), self.op("Transpose", box))
        boxes, scores = (
            self.with_axes("Unsqueeze", x, [0]) for x in (corners, self.pick(scores, self.op("Max", scores, -9.0)))
        )
        found = self.op(
            "NonMaxSuppression",
            boxes,
            scores,
            [self.pick(1, 2, LAST)],
            [self.pick(0.0, 0.3, 1.0)],
            *self.pick([], [[-1.0]]),
        )
        rows = self.op("Gather", found, 2, axis=1)
        return [*self.take([key, box], rows), self.pick(rows, self.op("Gather", tag, rows))]

    def step_fill_up(self, table):
        table = [self.op("Slice", column, [0], [4], [0]) for column in table]
        missing = self.op("Sub", [4], self.count(table))
        rows = self.op("ConstantOfShape", missing, value=numpy_helper.from_array(np.int64([1])))
        other = self.take([[0.5, 1.5], [[0.0] * 3, [1.0, 2.0, -1.0]], [8, 9]], rows)
        first, second = self.pick((table, other), (other, table))
        return [self.op("Concat", a, b, axis=0) for a, b in zip(first, second, strict=True)]

    def step_pad(self, table):
        before, after = [self.pick(0, 2)], self.pick([1], self.count(table))
        box = self.op("Pad", table[1], self.op("Concat", before, [0], after, [0], axis=0), self.pick(0.0, -1.0))
        ends = self.op("Concat", before, after, axis=0)
        return [self.op("Pad", table[0], ends), box, self.op("Pad", table[2], ends)]

    def step_unique(self, table):
        _, first, _, times = self.op("Unique", table[self.pick(0, 2)], outputs=4, sorted=self.pick(0, 1))
        return [*self.take(table[:2], first), times]

    def step_regroup(self, table):
        return [table[0], self.op("Transpose", self.op("Reshape", table[1], [3, -1])), table[2]]

    def step_repeat(self, table):
        rows = self.places(self.condition(table))
        rows = self.pick(rows, self.op("Cast", rows, to=TensorProto.INT32))
        if self.pick(True, False):
            return self.take(table, self.op("Tile", rows, [2]))
        pairs = self.op("Expand", self.with_axes("Unsqueeze", rows, [1]), [1, 2])
        return self.take(table, self.op("Reshape", pairs, [-1]))

    def step_sort_columns(self, table):
        key, box, tag = table
        places = self.op("TopK", box, self.count(table), outputs=2, axis=0, largest=self.pick(0, 1))[1]
        tag = self.pick(tag, self.op("Gather", places, 1, axis=1))
        return [key, self.op("GatherElements", box, places, axis=0), tag]

    def step_pairs(self, table):
        key, _, tag = table
        below = self.op("Less", self.with_axes("Unsqueeze", key, [1]), self.op("Slice", key, [0], [2]))
        cells = self.op("Slice", self.op("NonZero", below), [0], [self.pick(5, 9)], [1])
        rows, columns = (self.op("Gather", cells, i) for i in range(2))
        return [*self.take(table[:2], rows), self.pick(columns, self.op("Gather", tag, columns))]

    def step_branch(self, table):
        few = self.op("Less", self.count(table), [self.pick(1, 3)])
        branches = {}
        for name, step in (
            ("then_branch", self.step_concat),
            ("else_branch", self.pick(self.step_sort, self.step_gather)),
        ):
            outer, self.nodes = self.nodes, []
            outputs = [helper.make_empty_tensor_value_info(self.op("Identity", x)) for x in step(table)]
            branches[name], self.nodes = helper.make_graph(self.nodes, name, [], outputs), outer
        return self.op("If", few, outputs=3, **branches)

    def model(self):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        table = self.start()
        for _ in range(self.rng.integers(1, 6)):
            table = self.pick(*steps)(table)
        value = helper.make_tensor_value_info
        floats, integers = TensorProto.FLOAT, TensorProto.INT64
        inputs = [value("key", floats, [ROWS]), value("box", floats, [ROWS, 3]), value("tag", integers, [ROWS])]
        inputs += [value(name, TensorProto.BOOL, [ROWS]) for name in ("gate", "other_gate")]
        outputs = [
            value(table[0], floats, [None]),
            value(table[1], floats, [None, 3]),
            value(table[2], integers, [None]),
        ]
        outputs += [value(total, integers, [1]) for total in self.totals]
        graph = helper.make_graph(self.nodes, "chain", inputs, outputs, self.constants)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", self.opset)])


def feeds_with(count, rng):
    """Small whole numbers, so that keys tie and sums are exact. Rows that no gate lets through hold the worst."""
    gates = [rng.permutation(ROWS) < count for _ in range(2)]
    key, box = (rng.integers(-2, 3, shape).astype("f") for shape in (ROWS, (ROWS, 3)))
    extreme = rng.random(ROWS) < 0.3
    key[extreme] = rng.choice([-np.inf, np.finfo("f").min, np.inf], extreme.sum())
    dropped = ~(gates[0] | gates[1])
    key[dropped], box[dropped] = (rng.choice([np.nan, np.inf, -np.inf], x[dropped].shape) for x in (key, box))
    return {"key": key, "box": box, "tag": np.arange(ROWS), "gate": gates[0], "other_gate": gates[1]}


@pytest.mark.parametrize("seed", range(int(os.environ.get("STATIC_CHAINS", 120))))
def test_chain(onnxcut, seed):
    original = Chain(seed).model()
    onnx.checker.check_model(original)
    result = onnxcut.apply(original, "--static", "--no-verify")
    require_static(result)
    run_original, run_static, rng, compared = Runner(original), Runner(result), np.random.default_rng(seed), 0
    for count in (0, 1, 2, 3, 4, 5, ROWS, ROWS):
        feeds = feeds_with(count, rng)
        actual = run_static(feeds)
        try:
            expected = run_original(feeds)
        except Failure:  # ONNX Runtime refuses some operators on no rows.
            continue
        compared += 1
        counts = {int(value[0]) for name, value in actual.items() if name not in expected}
        for name, rows in expected.items():
            np.testing.assert_array_equal(actual[name][: len(rows)], rows, f"{name} with {count} rows", strict=True)
            assert not actual[name][len(rows) :].any()
            assert len(rows) in counts or rows.shape == actual[name].shape
    assert compared
