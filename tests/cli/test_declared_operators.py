"""The step `declare_operator`: shapes through a user's own operator."""

import pytest
from support import op_types, parse, shapes


def custom(body, inputs="float[batch,3,9,8] x, float[5,4] r", outputs="y"):
    return parse(f'<ir_version: 8, opset_import: ["" : 17, "acme" : 1]> g ({inputs}) => ({outputs}) {{ {body} }}')


def declare(inputs, outputs, op="Pool"):
    return {"step": "declare_operator", "op": op, "inputs": inputs, "outputs": outputs}


@pytest.mark.parametrize(
    ("inputs", "output", "shape", "dtype"),
    [
        (["T[n,c,h,w]", "float32[k,4]"], "T[k, c, side, side]", [5, 3, 7, 7], 1),
        (["T[n,c,h,w]"], "int64[n,(h+1)/2,w-2*c+1]", ["batch", 5, 3], 7),
        (["T[...,h,w]"], "T[...,h*w]", ["batch", 3, 72], 1),
        (["T[?,?,?,w]"], "bool[w,?]", [8, ""], 9),
        ([], "float16[]", [], 10),
    ],
)
def test_shapes_follow_the_declaration(onnxcut, inputs, output, shape, dtype):
    result = onnxcut.apply(custom("y = acme.Pool<side = 7>(x, r)"), steps=[declare(inputs, [output])])
    assert shapes(result.graph.output) == {"y": shape}
    assert result.graph.output[0].type.tensor_type.elem_type == dtype
    assert "does not know" not in onnxcut.last.stdout


def test_a_saved_declaration_serves_later_commands(onnxcut):
    body = "a = acme.Pool(x) b = acme.Pool(a) s = Shape(b) z = ConstantOfShape(s) m = Greater(b, z) y = NonZero(m)"
    model = custom(body, outputs="int64[4,n] y")
    onnxcut.refuses(model, "--static", "--dim", "batch=2", status=1)
    declared = onnxcut.apply(model, steps=[declare(["T[n,c,h,w]"], ["T[n,c,h/2,w/2]"], "acme.Pool")])
    static = onnxcut.apply(declared, "--static", "--dim", "batch=2")
    assert shapes(static.graph.output)["y"] == [4, 24] and "NonZero" not in op_types(static)
    assert shapes(onnxcut.apply(declared, "--inputs", "a").graph.input) == {"a": ["batch", 3, 4, 4]}


@pytest.mark.parametrize(
    ("step", "status", "words"),
    [
        (declare(["T[n,c]"], ["T[n]"]), 1, "where its declaration has [n,c]"),
        (declare(["T[n,4,h,w]"], ["T[n]"]), 1, "could no longer run"),
        (declare(["T[n,c,h,w]", "T[c,4]"], ["T[n]"]), 1, "could no longer run"),
        (declare(["T[n]"], ["U[n]"]), 2, "neither an element type"),
        (declare(["T[n+1]"], ["T[n]"]), 2, "not valid as an input's size"),
        (declare(["T[n]"], ["T[(n]"]), 2, "is not a size"),
        (declare(["T[n]"], ["T[n/0]"]), 2, "divides by zero"),
        (declare(["T[n]"], ["float32"]), 2, "is not a type and shape"),
        (declare([], ["float32[]"], "Pol"), 2, "'Pool'"),
        (declare([], ["float32[]"], "Relu"), 1, "knows the operator"),
    ],
)
def test_a_wrong_declaration_is_refused(onnxcut, step, status, words):
    assert words in onnxcut.refuses(custom("p = Relu(x) y = acme.Pool(p, r)"), steps=[step], status=status)
