"""Command lines for the peers that are only libraries: peers.py NAME IN OUT [TENSOR INPUT...].

Each imports only its own library, since the whole process is timed.
"""

import sys


def onnxruntime(source: str, result: str) -> None:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = result
    ort.InferenceSession(source, options, ["CPUExecutionProvider"])


def onnxscript(source: str, result: str) -> None:
    from onnxscript import ir, optimizer

    ir.save(optimizer.optimize(ir.load(source)), result)


def extract_model(source: str, result: str, tensor: str, *inputs: str) -> None:
    import onnx.utils

    onnx.utils.extract_model(source, result, list(inputs), [tensor])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
