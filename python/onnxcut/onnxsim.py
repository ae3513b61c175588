"""onnxsim's `simplify` and its command, done by onnxcut: `from onnxcut import onnxsim`, `python -m onnxcut.onnxsim`."""

from __future__ import annotations

import argparse
import logging
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _core
from ._checks import checked
from ._commands import Path, Shape, Source
from ._core import Error, InputError
from ._peers import result_as_proto, rules_to_skip, sample_of_shapes, shapes_by_name

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto

__version__ = _core.version()


@checked
def simplify(
    model: Source,
    check_n: int = 0,
    perform_optimization: bool = True,
    skip_fuse_bn: bool = False,
    overwrite_input_shapes: Mapping[str | None, Shape] | None = None,
    test_input_shapes: Mapping[str | None, Shape] | None = None,
    skipped_optimizers: Sequence[str] | None = None,
    skip_constant_folding: bool = False,
    skip_shape_inference: bool = False,
    input_data: Mapping[str, ArrayLike] | None = None,
    dynamic_input_shape: bool = False,
    custom_lib: Path | None = None,
    include_subgraph: bool = False,
    unused_output: Sequence[str] | None = None,
    tensor_size_threshold: str | None = None,
    mutable_initializer: bool = False,
    *,
    input_shapes: Mapping[str | None, Shape] | None = None,
    inline_functions: bool = False,
    target_opset_version: int | None = None,
    output_path: Path | None = None,
    save_as_external_data: bool = False,
) -> tuple[ModelProto | None, bool]:
    """Returns the ModelProto, or None where it is written to `output_path`, and True: a failed check raises.

    Shapes are always inferred, subgraphs simplified, custom operators passed through and folding held to a budget, so
    skip_shape_inference, include_subgraph, custom_lib and tensor_size_threshold have no effect.
    """
    # The old `input_shapes` only gives the sizes to test with where the inputs are to stay dynamic.
    shapes = overwrite_input_shapes or (None if dynamic_input_shape else input_shapes) or {}
    test_shapes = test_input_shapes or (input_shapes if dynamic_input_shape else None) or {}
    skipped = [*(skipped_optimizers or [])]
    skipped += ["fuse_bn_into_conv"] * bool(skip_fuse_bn) + ["constant_folding"] * bool(skip_constant_folding)
    skipped += ["graph_fusion"] * (not perform_optimization)
    steps: list[dict[str, Any]] = [{"step": "remove_outputs", "outputs": list(unused_output)}] if unused_output else []
    steps += [{"step": "inline_functions"}] * bool(inline_functions)
    steps += [{"step": "external_data"}] * bool(save_as_external_data)
    proto = result_as_proto(
        model,
        output_path,
        steps,
        freeze_inputs=not mutable_initializer,
        input_shapes=shapes_by_name(shapes),
        opset=target_opset_version,
        skip=rules_to_skip(skipped),
        verify=check_n > 0,
        data=sample_of_shapes(model, shapes_by_name(test_shapes), input_data or {}) if check_n > 0 else [],
    )
    return proto, True


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="onnxsim", description="onnxsim's command line, done by onnxcut.")
    parser.add_argument("input_model")
    parser.add_argument("output_model")
    parser.add_argument("check_n", nargs="?", type=int, default=0)
    parser.add_argument("--overwrite-input-shape", "--input-shape", nargs="+", default=[], metavar="NAME:SIZES")
    parser.add_argument("--test-input-shape", nargs="+", default=[], metavar="NAME:SIZES")
    parser.add_argument("--skip-optimization", "--skip-optimizer", nargs="*", metavar="NAME")
    parser.add_argument("--unused-output", nargs="+", metavar="NAME")
    parser.add_argument("--target-opset", type=int, metavar="N")
    for flag in ("skip-fuse-bn", "skip-constant-folding", "mutable-initializer", "inline-functions"):
        parser.add_argument(f"--{flag}", action="store_true")
    parser.add_argument("--save-as-external-data", action="store_true")
    parser.add_argument("--no-large-tensor", nargs="?", metavar="SIZE", help="has no effect")
    for flag in ("skip-shape-inference", "include-subgraph"):
        parser.add_argument(f"--{flag}", action="store_true", help="has no effect")
    return parser


def main() -> int:
    args = _parser().parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
    try:
        simplify(
            args.input_model,
            args.check_n,
            perform_optimization=args.skip_optimization != [],
            skip_fuse_bn=args.skip_fuse_bn,
            overwrite_input_shapes=dict(shapes_by_name(args.overwrite_input_shape).items()),
            test_input_shapes=dict(shapes_by_name(args.test_input_shape).items()),
            skipped_optimizers=args.skip_optimization,
            skip_constant_folding=args.skip_constant_folding,
            unused_output=args.unused_output,
            mutable_initializer=args.mutable_initializer,
            inline_functions=args.inline_functions,
            target_opset_version=args.target_opset,
            output_path=args.output_model,
            save_as_external_data=args.save_as_external_data,
        )
    except Error as error:
        print(f"onnxcut: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
