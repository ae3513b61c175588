"""The rules that move data and batch chains, on random graphs. $ONNXCUT_SEEDS asks for more of them."""

import os

import numpy as np
import pytest
from conftest import Onnxcut
from harness import Runner
from movement_graphs import random_model
from support import op_types


@pytest.mark.parametrize("seed", range(int(os.environ.get("ONNXCUT_SEEDS", "20"))))
def test_random_chains_keep_their_results(onnxcut: Onnxcut, seed: int) -> None:
    original, runs = random_model(seed, chains=12)
    result = onnxcut.apply(original, "--exact", "--no-verify")
    before, after = Runner(original), Runner(result)
    for feeds in runs:
        actual = after(feeds)
        for name, expected in before(feeds).items():
            np.testing.assert_array_equal(actual[name], expected, err_msg=name, strict=True)
    assert len(op_types(result)) < len(op_types(original))
    assert onnxcut.apply(result, "--exact", "--no-verify") == result
