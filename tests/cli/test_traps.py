"""Every model in tests/traps, as the judge tries it."""

import shlex

import pytest
from support import ROOT
from traps import judge

TRAPS = sorted((ROOT / "tests/traps").glob("*.onnxtxt"))


@pytest.mark.parametrize("flags", ["", "--opset 21"])
@pytest.mark.parametrize("trap", TRAPS, ids=lambda path: path.stem)
def test_trap_is_survived(onnxcut, trap, flags):
    if flags and trap.stem == "conv_bn_not_spatial":
        assert "'spatial'" in onnxcut.refuses(trap.read_text().split("\n", 1)[1], *flags.split(), status=1)
    else:
        judge(f"{shlex.quote(str(onnxcut.binary))} {{in}} -o {{out}} {flags}", trap, onnxcut.folder)


def test_there_are_traps():
    assert len(TRAPS) >= 130
