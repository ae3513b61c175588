"""What ONNX Runtime's offline transformer optimizer fuses, in either order with onnxcut: fusions.py ONNXCUT MODELS.

Simplifying afterwards must keep all fused operators, and for BERT simplifying first must too. The fused BERT must also
convert to float16.
"""

import logging
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import onnx
from onnxruntime.transformers.optimizer import optimize_by_fusion

# The optimizer's model type, the number of heads and the width.
MODELS = {"minilm/model.onnx": ("bert", 12, 384), "t5/encoder_model.onnx": ("t5", 8, 512)}


def fused_operators(model: onnx.ModelProto) -> dict[str, int]:
    return dict(sorted(Counter(node.op_type for node in model.graph.node if node.domain).items()))


def main(tool: str, models: str) -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        fused, result = Path(scratch, "fused.onnx"), Path(scratch, "result.onnx")

        def edited(path: Path, *flags: str) -> onnx.ModelProto:
            subprocess.run([tool, path, "-o", result, "--quiet", *flags], check=True)
            return onnx.load(result)

        for name, options in MODELS.items():
            optimized = optimize_by_fusion(onnx.load(Path(models, name)), *options)
            optimized.save_model_to_file(str(fused))
            alone = fused_operators(optimized.model)
            after_us = fused_operators(optimize_by_fusion(edited(Path(models, name)), *options).model)
            print(f"{name}: alone {alone}; after onnxcut {after_us}", flush=True)
            assert fused_operators(edited(fused)) == alone
            if options[0] == "bert":
                assert after_us == alone
                edited(fused, "--recipe", "float16", "--verify")
                assert result.stat().st_size < 0.55 * fused.stat().st_size


if __name__ == "__main__":
    main(*sys.argv[1:])
