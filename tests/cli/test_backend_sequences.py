"""ONNX's test models that take or give sequences and optionals, which tests/unit/proofs cannot run."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import Failure, Runner
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend/test/data"
READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def has_containers(path):
    graph = onnx.load(path).graph
    return any(not value.type.HasField("tensor_type") for value in [*graph.input, *graph.output])


def read(value, path):
    message, convert = READERS[value.type.WhichOneof("value")]
    return convert(message.FromString(path.read_bytes()))


@pytest.mark.parametrize("flags", [[], ["--opset", "21"], ["--lower", "SequenceMap"]])
def test_results_stay(onnxcut, flags):
    compared = 0
    for path in filter(has_containers, sorted(DATA.glob("*/*/model.onnx"))):
        model = onnx.load(path)
        folder = path.parent / "test_data_set_0"
        feeds = {value.name: read(value, folder / f"input_{i}.pb") for i, value in enumerate(model.graph.input)}
        try:
            expected = Runner(model)(feeds)
        except Failure:
            continue
        np.testing.assert_equal(Runner(onnxcut.apply(path, *flags))(feeds), expected, err_msg=path.parent.name)
        compared += 1
    assert compared >= 20
