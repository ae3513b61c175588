"""Real detectors come out well below what other simplifiers leave, with their boxes decoded once."""

import pytest
from conftest import Onnxcut
from support import ROOT, op_counts

# The fewest nodes that onnxsim 0.8.1, onnxslim 0.1.99 or onnxscript 0.7.2 leaves in a result that is right.
PEERS = {
    "examples/d2_mask_rcnn.onnx": 648,
    "tests/models/d2_retinanet.onnx": 676,
    "tests/models/tv_fcos.onnx": 1230,
    "tests/models/tv_mask_rcnn.onnx": 700,
    "tests/models/tv_retinanet.onnx": 592,
}


@pytest.mark.parametrize("path", PEERS)
def test_a_fifth_fewer_nodes_than_the_best_peer(onnxcut: Onnxcut, path: str) -> None:
    result = onnxcut.apply(ROOT / path, "--no-verify")
    counts = op_counts(result)
    assert counts.total() <= 0.8 * PEERS[path]
    assert counts["Exp"] <= counts["NonMaxSuppression"]
    assert onnxcut.apply(result, "--no-verify") == result
