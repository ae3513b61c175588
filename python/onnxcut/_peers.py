"""What the stand-ins for onnxsim and onnxslim share."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _commands
from ._commands import Options, Path, Shape, Source
from ._core import InputError

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack

# Maps a pattern for the names of their passes to a pattern for our rules that do the same work.
_RULES = {
    "constant_folding": "fold_constants|fold_shapes",
    "graph_fusion": "(?!fold_|inline_).*",
    "fuse_bn_into_conv|FusionConv(Transpose)?BN": "fuse_batch_norm",
    "fuse_add_bias_into_conv|FusionConv(Transpose)?Add|FusionGemmAdd": "fuse_shift",
    "fuse_mul_into_conv|FusionConv(Transpose)?Mul|FusionGemmMul": "fuse_scale",
    "fuse_pad_into_(conv|pool)|FusionPadConv": "fuse_pad",
    "fuse_matmul_add_bias_into_gemm.*|FusionGemm": "fuse_gemm|gemm_before_norm",
    "fuse_transpose_into_gemm": "fuse_gemm_transpose",
    "FusionGelu": "fuse_gelu",
    "fuse_consecutive_reduce_unsqueeze|FusionReduce": "reshape_into_reduction",
    "fuse_consecutive_transposes|EliminationTranspose.*": ".*transposes?(_.*)?",
    "fuse_consecutive_slices|EliminationSlice": "merge_slices|merge_picks",
    "fuse_consecutive_concats|EliminationConcat": "merge_concats|drop_concat",
    "fuse_consecutive_(un)?squeezes|EliminationUnsqueeze|EliminationReshape": "merge_reshapes",
    "FusionConcatReshape|EliminationReshapeAs": "constant_reshape_target",
}


def rules_to_skip(passes: Sequence[str]) -> list[str]:
    """The rules that match these passes of onnxsim or onnxslim. The names of our own rules are accepted too."""
    ours = [rule["name"] for rule in _commands.catalog("rules")["rules"]] if passes else []
    skipped: list[str] = []
    for name in passes:
        pattern = next((rules for theirs, rules in _RULES.items() if re.fullmatch(theirs, name)), re.escape(name))
        if not (rules := [rule for rule in ours if re.fullmatch(pattern, rule)]):
            warnings.warn(f"onnxcut has no rule like {name!r} that it could skip", stacklevel=4)
        skipped += rules
    return skipped


def shapes_by_name(shapes: Mapping[Any, Shape] | Sequence[str]) -> dict[str, Shape]:
    """From a dict, or from texts such as "x:1,3,64,64". The only input needs no name."""
    if isinstance(shapes, Mapping):
        return {name or "": shape for name, shape in shapes.items()}
    return {
        name: [int(size) if size.lstrip("-").isdigit() else size for size in sizes.split(",")]
        for name, _, sizes in (text.rpartition(":") for text in shapes)
    }


def sample_of_shapes(model: Source, shapes: Mapping[str, Shape], arrays: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One sample with these arrays and random ones of these shapes; none where the verifier may choose freely."""
    if not shapes and not arrays:
        return []
    import numpy as np

    random, sample = np.random.default_rng(0), dict(arrays)
    inputs = [value for value in _commands.load(model, lazy=True).graph.inputs if value.to_numpy() is None]
    if unknown := shapes.keys() - {"", *(value.name for value in inputs)}:
        raise InputError(f"the model has no input {min(unknown)!r}")
    for value in inputs:
        if value.name not in sample:
            shape = shapes.get(value.name, shapes.get("", value.shape or []))
            sizes = [1 if size is None or isinstance(size, str) else size for size in shape]
            sample[value.name] = random.random(sizes).astype(value.dtype)
    return [sample]


def result_as_proto(
    model: Source, output: Path | None, steps: Sequence[Any], **options: Unpack[Options]
) -> ModelProto | None:
    """None where it is written to `output`."""
    result = _commands.run_in_place(model, output, steps or None, options)
    return None if output else result.to_proto()
