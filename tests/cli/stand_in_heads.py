"""Small networks that end as those of the YOLO families do."""

import numpy as np
from support import parse

SIDES, CLASSES = (8, 4), 19
CELLS = sum(side * side for side in SIDES)
IMAGE = (1, 3, 32, 32)


def weights(rng, *shape):
    return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


def backbone(rng):
    text = "c8 = Conv<strides=[4,4]>(image, w8) f8 = Relu(c8) c4 = Conv<strides=[2,2]>(f8, w4) f4 = Relu(c4)"
    return text, {"w8": weights(rng, 8, 3, 4, 4), "w4": weights(rng, 8, 8, 2, 2)}


def grid(side):
    return np.float32(np.meshgrid(np.arange(side), np.arange(side)))


CENTRES = """low = Sub(anchors, near)  high = Add(anchors, far)  sum = Add(low, high)  centre = Div(sum, two)
    size = Sub(high, low)  cells = Concat<axis=1>(centre, size)"""
CORNERS = "low = Sub(anchors, near)  high = Add(anchors, far)  cells = Concat<axis=1>(low, high)"
ORIENTED = """angle = ReduceMean<axes=[1]>(logits)  cos = Cos(angle)  sin = Sin(angle)
    twice = Sub(far, near)  shift = Div(twice, two)  u, v = Split<axis=1>(shift)
    uc = Mul(u, cos)  vs = Mul(v, sin)  us = Mul(u, sin)  vc = Mul(v, cos)  x = Sub(uc, vs)  y = Add(us, vc)
    turned = Concat<axis=1>(x, y)  centre = Add(turned, anchors)  size = Add(near, far)
    cells = Concat<axis=1>(centre, size)"""
RAW = "output0 = Concat<axis=1>(pixels, probabilities)"
# The best 30 pairs of a cell and a class.
SELECTED = f"""k = Constant<value_ints=[30]>()  classes = Constant<value_int={CLASSES}>()  last = Constant<value_ints=[2]>()
    by_cell = Transpose<perm=[0,2,1]>(probabilities)  pairs = Flatten(by_cell)  best, places = TopK(pairs, k)
    labels = Mod(places, classes)  numbers = Cast<to=1>(labels)  rows = Div(places, classes)  list = Squeeze(rows)
    boxes = Transpose<perm=[0,2,1]>(pixels)  picked = Gather<axis=1>(boxes, list)
    score = Unsqueeze(best, last)  label = Unsqueeze(numbers, last)  output0 = Concat<axis=2>(picked, score, label)"""


def yolov8(decoding=CENTRES, ending=RAW):
    """With DFL, and boxes and scores in one output."""
    rng = np.random.default_rng(0)
    text, constants = backbone(rng)
    for side in SIDES:
        for kind, channels in {"box": 64, "class": CLASSES}.items():
            text += (
                f" {kind}{side} = Conv(f{side}, {kind}_w{side}) flat_{kind}{side} = Reshape({kind}{side}, {kind}_rows)"
            )
            constants[f"{kind}_w{side}"] = 2 * weights(rng, channels, 8, 1, 1)
    return parse(
        f"""g (float[1,3,32,32] image) => (float[1,?,?] output0)
        <int64[3] box_rows = {{1,64,-1}}, int64[3] class_rows = {{1,{CLASSES},-1}}, int64[4] by_bin = {{1,4,16,-1}},
         int64[3] by_edge = {{1,4,-1}}, int64[2] halves = {{2,2}}, float two = {{2}}> {{ {text}
        all_boxes = Concat<axis=2>(flat_box8, flat_box4)  logits = Concat<axis=2>(flat_class8, flat_class4)
        r = Reshape(all_boxes, by_bin)  t = Transpose<perm=[0,2,1,3]>(r)  p = Softmax<axis=1>(t)  d = Conv(p, bins)
        edges = Reshape(d, by_edge)  near, far = Split<axis=1>(edges, halves)
        {decoding}  pixels = Mul(cells, strides)  probabilities = Sigmoid(logits)  {ending} }}""",
        anchors=np.concatenate([grid(side).reshape(1, 2, -1) + 0.5 for side in SIDES], 2),
        strides=np.concatenate([np.full((1, 1, side * side), 32 / side, np.float32) for side in SIDES], 2),
        bins=np.arange(16, dtype=np.float32).reshape(1, 16, 1, 1),
        **constants,
    )


def yolov5():
    """One convolution of each level gives the boxes, the objectness and the classes of three anchors."""
    rng = np.random.default_rng(1)
    text, constants = backbone(rng)
    width = 5 + CLASSES
    for n in SIDES:
        text += f""" head{n} = Conv(f{n}, head_w{n}, head_b{n})  r{n} = Reshape(head{n}, by_anchor{n})
            t{n} = Transpose<perm=[0,1,3,4,2]>(r{n})  s{n} = Sigmoid(t{n})  xy{n}, wh{n}, p{n} = Split<axis=4>(s{n}, pieces)
            a{n} = Mul(xy{n}, two)  b{n} = Add(a{n}, grid{n})  centre{n} = Mul(b{n}, stride{n})
            d{n} = Mul(wh{n}, two)  e{n} = Pow(d{n}, two)  size{n} = Mul(e{n}, anchors{n})
            y{n} = Concat<axis=4>(centre{n}, size{n}, p{n})  rows{n} = Reshape(y{n}, by_row)"""
        cells = (1, 3, n, n, 2)
        constants |= {
            f"head_w{n}": 2 * weights(rng, 3 * width, 8, 1, 1),
            f"head_b{n}": weights(rng, 3 * width),
            f"by_anchor{n}": np.int64([1, 3, width, n, n]),
            f"grid{n}": np.broadcast_to(grid(n).transpose(1, 2, 0) - 0.5, cells),
            f"anchors{n}": np.broadcast_to(rng.uniform(2, 9, (1, 3, 1, 1, 2)).astype(np.float32), cells),
            f"stride{n}": np.float32(32 / n),
        }
    return parse(
        f"""g (float[1,3,32,32] image) => (float[1,{3 * CELLS},{width}] output0)
        <int64[3] pieces = {{2,2,{width - 4}}}, int64[3] by_row = {{1,-1,{width}}}, float two = {{2}}>
        {{ {text}  output0 = Concat<axis=1>(rows8, rows4) }}""",
        **constants,
    )


def yolox(decodes=False):
    """The boxes, the objectness and the classes each have a convolution. The strides are 4 and 8."""
    rng = np.random.default_rng(2)
    text, constants = backbone(rng)
    for n in SIDES:
        text += f""" box{n} = Conv(f{n}, box_w{n})  o{n} = Conv(f{n}, object_w{n})  k{n} = Conv(f{n}, class_w{n})
            object{n} = Sigmoid(o{n})  class{n} = Sigmoid(k{n})  all{n} = Concat<axis=1>(box{n}, object{n}, class{n})
            flat{n} = Reshape(all{n}, by_channel)"""
        constants |= {
            f"{k}_w{n}": 2 * weights(rng, c, 8, 1, 1) for k, c in (("box", 4), ("object", 1), ("class", CLASSES))
        }
    decoding = """xy, wh, p = Split<axis=2>(rows, pieces)  cell = Add(xy, grid)  centre = Mul(cell, strides)
        e = Exp(wh)  size = Mul(e, strides)  output0 = Concat<axis=2>(centre, size, p)"""
    return parse(
        f"""g (float[1,3,32,32] image) => (float[1,{CELLS},{5 + CLASSES}] output0)
        <int64[3] by_channel = {{1,{5 + CLASSES},-1}}, int64[3] pieces = {{2,2,{1 + CLASSES}}}> {{ {text}
        flat = Concat<axis=2>(flat8, flat4)  rows = Transpose<perm=[0,2,1]>(flat)
        {decoding if decodes else "output0 = Identity(rows)"} }}""",
        grid=np.concatenate([grid(side).reshape(2, -1).T[None] for side in SIDES], 1),
        strides=np.concatenate([np.full((1, side * side, 1), 32 / side, np.float32) for side in SIDES], 1),
        **constants,
    )
