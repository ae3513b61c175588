"""Small decoders with a KV cache, in the forms that exporters write."""

import re

import numpy as np
import onnx
from support import parse

WIDTH, WORDS = 16, 24
CACHE = ("key", "value")


def parse_with_formulas(text: str, **weights: np.ndarray) -> onnx.ModelProto:
    """ONNX's parser takes no quoted name of a dimension, such as "past + 1"."""
    model = parse(re.sub(r'(?<=[,\[])"([^"]+)"(?=[,\]])', lambda name: f"hex{name[1].encode().hex()}", text), **weights)
    for value in (*model.graph.input, *model.graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param.startswith("hex"):
                dim.dim_param = bytes.fromhex(dim.dim_param[3:]).decode()
    return model


def weights_of(layers: int) -> dict[str, np.ndarray]:
    shapes = {"table": (WORDS, WIDTH), "head": (WIDTH, WORDS)}
    for i in range(layers):
        shapes |= {f"w{name}{i}": (WIDTH, WIDTH) for name in "qkvo"}
        shapes |= {f"up{i}": (WIDTH, 4 * WIDTH), f"down{i}": (4 * WIDTH, WIDTH)}
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.15, shape).astype(np.float32) for name, shape in shapes.items()}


def ports(prefix: str, length: str, layers: int) -> str:
    return ", ".join(f'float[batch,1,"{length}",{WIDTH}] {prefix}_{kind}{i}' for i in range(layers) for kind in CACHE)


def plain_attention(i: int, has_past: bool) -> str:
    def present(kind: str) -> str:
        new = f"{kind[0]}4_{i}"
        return f"Concat<axis=2>(past_{kind}{i}, {new})" if has_past else f"Identity({new})"

    heads = "".join(f"{x}4_{i} = Unsqueeze({x}{i}, one) " for x in "qkv")
    return f"""{heads}
        present_key{i} = {present("key")}  present_value{i} = {present("value")}
        t{i} = Transpose<perm=[0,1,3,2]>(present_key{i})  s{i} = MatMul(q4_{i}, t{i})  m{i} = Add(s{i}, bias)
        p{i} = Softmax(m{i})  a4_{i} = MatMul(p{i}, present_value{i})  a{i} = Squeeze(a4_{i}, one)"""


def fused_attention(i: int) -> str:
    return f"""a{i}, present_key{i}, present_value{i} = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(
        q{i}, k{i}, v{i}, past_key{i}, past_value{i}, lengths, total)"""


PLAIN_MASK = """kept = Cast<to=1>(attention_mask)  dropped = Sub(unit, kept)  low = Mul(dropped, lowest)
    bias = Unsqueeze(low, middle)"""
FUSED_MASK = """sum = ReduceSum<keepdims=0>(attention_mask, one)  last = Sub(sum, one)  lengths = Cast<to=6>(last)
    sizes = Shape(attention_mask)  size = Gather(sizes, second)  total = Cast<to=6>(size)"""
CONSTANTS = """<int64[1] one = {1}, int64[2] middle = {1, 2}, int64 second = {1}, float unit = {1},
    float lowest = {-3e38}>"""


def body(layers: int, fused: bool = False, has_past: bool = True) -> str:
    text = f"h0 = Gather(table, input_ids)  {FUSED_MASK if fused else PLAIN_MASK}"
    for i in range(layers):
        text += f"""
            q{i} = MatMul(h{i}, wq{i})  k{i} = MatMul(h{i}, wk{i})  v{i} = MatMul(h{i}, wv{i})
            {fused_attention(i) if fused else plain_attention(i, has_past)}
            o{i} = MatMul(a{i}, wo{i})  r{i} = Add(h{i}, o{i})
            u{i} = MatMul(r{i}, up{i})  g{i} = Relu(u{i})  d{i} = MatMul(g{i}, down{i})  h{i + 1} = Add(r{i}, d{i})"""
    return f"{text}\nlogits = MatMul(h{layers}, head)"


def with_interface(nodes: str, layers: int, past: str, total: str, more: str = "") -> onnx.ModelProto:
    return parse_with_formulas(
        f"""<ir_version: 8, opset_import: ["" : 18, "com.microsoft" : 1]>
        g (int64[batch,sequence] input_ids, int64[batch,"{total}"] attention_mask, {ports("past", past, layers)}{more})
          => (float[batch,sequence,{WORDS}] logits, {ports("present", total, layers)}) {CONSTANTS} {{ {nodes} }}""",
        **weights_of(layers),
    )


def decoder(
    layers: int = 4, fused: bool = False, past: str = "past", total: str = "past + sequence"
) -> onnx.ModelProto:
    """As Optimum writes it, or with `fused` as onnxruntime-genai does."""
    return with_interface(body(layers, fused), layers, past, total)


def merged_decoder(layers: int = 4) -> onnx.ModelProto:
    """One If, with a branch for the first step and one for the later ones, which share the weights."""
    names = ["logits", *(f"present_{kind}{i}" for i in range(layers) for kind in CACHE)]

    def branch(name: str, has_past: bool) -> str:
        nodes = body(layers, has_past=has_past).replace("present_", "new_").replace("logits", "scores")
        results = ", ".join(output.replace("present_", "new_").replace("logits", "scores") for output in names)
        return f"{name}_branch = {name} () => ({results}) {{ {nodes} }}"

    nodes = f"{', '.join(names)} = If(use_cache_branch) <{branch('then', True)}, {branch('else', False)}>"
    return with_interface(nodes, layers, "past", "past + sequence", ", bool[1] use_cache_branch")


def feeds_for(layers: int = 4, past: int = 3, sequence: int = 2) -> dict[str, np.ndarray]:
    random = np.random.default_rng(past)
    feeds = {
        "input_ids": random.integers(0, WORDS, (1, sequence)),
        "attention_mask": np.ones((1, past + sequence), np.int64),
        "use_cache_branch": np.array([past > 0]),
    }
    cache = [f"past_{kind}{i}" for i in range(layers) for kind in CACHE]
    return feeds | {name: random.normal(0, 1, (1, 1, past, WIDTH)).astype(np.float32) for name in cache}
