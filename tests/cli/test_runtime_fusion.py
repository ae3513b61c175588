"""Simplifying must not hide from ONNX Runtime what it would have fused."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from conftest import Onnxcut
from support import op_counts, parse

WIDTH = 8


def bert_layer(opset: int) -> onnx.ModelProto:
    """Self-attention as PyTorch's tracing exporter spells it. From opset 13 on, the runtime does not fuse it."""

    def unsqueeze(x: str, axis: int) -> str:
        return f"Unsqueeze<axes=[{axis}]>({x})"

    def normalize(x: str, y: str) -> str:
        return f"""
            {y}_mean = ReduceMean<axes=[-1]>({x})  {y}_off = Sub({x}, {y}_mean)  {y}_square = Pow({y}_off, two)
            {y}_var = ReduceMean<axes=[-1]>({y}_square)  {y}_sum = Add({y}_var, epsilon)  {y}_dev = Sqrt({y}_sum)
            {y}_unit = Div({y}_off, {y}_dev)  {y}_scaled = Mul({y}_unit, gain)  {y} = Add({y}_scaled, bias)"""

    def reshape(x: str, y: str, rest: str) -> str:
        return f"""
            {y}_s0 = Shape({x})  {y}_b = Gather({y}_s0, zero)  {y}_b1 = {unsqueeze(y + "_b", 0)}
            {y}_s1 = Shape({x})  {y}_n = Gather({y}_s1, one)  {y}_n1 = {unsqueeze(y + "_n", 0)}
            {y}_to = Concat<axis=0>({y}_b1, {y}_n1, {rest})  {y} = Reshape({x}, {y}_to)"""

    def heads(y: str, order: str) -> str:
        return f"""
            {y}_m = MatMul(h, w{y})  {y}_a = Add({y}_m, b{y})  {reshape(y + "_a", y + "_r", "heads, size")}
            {y} = Transpose<perm={order}>({y}_r)"""

    text = f"""g (float[B,S,{WIDTH}] x, int64[B,S] mask) => (float[B,S,{WIDTH}] y)
        <int64 zero = {{0}}, int64 one = {{1}},
         int64[1] heads = {{2}}, int64[1] size = {{4}}, int64[1] width = {{{WIDTH}}},
         float unit = {{1}}, float two = {{2}}, float epsilon = {{1e-5}}, float low = {{-10000}}> {{
        m1 = {unsqueeze("mask", 1)}  m2 = {unsqueeze("m1", 2)}  m3 = Cast<to=1>(m2)  m4 = Sub(unit, m3)  m = Mul(m4, low)
        {normalize("x", "h")}
        {heads("q", "[0,2,1,3]")}  {heads("k", "[0,2,3,1]")}  {heads("v", "[0,2,1,3]")}
        qk = MatMul(q, k)  scaled = Div(qk, two)  masked = Add(scaled, m)  p = Softmax<axis=3>(masked)
        pv = MatMul(p, v)  t = Transpose<perm=[0,2,1,3]>(pv)  {reshape("t", "r", "width")}
        o = MatMul(r, wo)  ob = Add(o, bo)  sum = Add(ob, h)
        {normalize("sum", "y")}
    }}"""
    random = np.random.default_rng(0)
    shapes = {f"w{name}": (WIDTH, WIDTH) for name in "qkvo"}
    shapes |= {name: (WIDTH,) for name in ("bq", "bk", "bv", "bo", "gain", "bias")}
    return parse(text, opset, **{name: random.random(shape, np.float32) for name, shape in shapes.items()})


def fused(model: onnx.ModelProto, folder: Path, op_type: str = "Attention") -> int:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.log_severity_level = 3
    ort.InferenceSession(model.SerializeToString(), options)
    return op_counts(onnx.load(options.optimized_model_filepath))[op_type]


@pytest.mark.parametrize("opset", [11, 12])
def test_attention_is_still_fused(onnxcut: Onnxcut, opset: int) -> None:
    original = bert_layer(opset)
    assert fused(original, onnxcut.folder) == 1
    assert fused(onnxcut.apply(original), onnxcut.folder) == 1


def test_a_shape_does_not_move_between_a_conv_and_its_activation(onnxcut: Onnxcut) -> None:
    original = parse("""g (float[1,1,H,W] x) => (float[1,1,?,?] y, int64[4] size) <float[1,1,1,1] w = {2}> {
        c = Conv<strides=[2,2]>(x, w)  r = Relu(c)  y = Conv(r, w)  size = Shape(y)
    }""")
    assert fused(original, onnxcut.folder, "FusedConv") == 1
    assert fused(onnxcut.apply(original), onnxcut.folder, "FusedConv") == 1
