"""Exports language and speech models from the Hugging Face hub, unless they exist: make.py FOLDER [NAME...]."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download


def run_module(*words: str | Path) -> None:
    # PyTorch needs the environment's libstdc++, and a wheel that is imported first would load the system's.
    settings = {"LD_LIBRARY_PATH": f"{sys.prefix}/lib", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run([sys.executable, "-m", *words], check=True, env=os.environ | settings)


def by_genai(repository: str, precision: str, folder: Path) -> None:
    source = snapshot_download(repository, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    with tempfile.TemporaryDirectory() as cache:
        options = ("-p", precision, "-e", "cpu", "-c", cache, "--extra_options", "hf_token=false")
        run_module("onnxruntime_genai.models.builder", "-i", source, "-o", folder, *options)


def by_optimum(repository: str, task: str, folder: Path) -> None:
    run_module("optimum.commands.optimum_cli", "export", "onnx", "-m", repository, "--task", task, folder)


def minilm(folder: Path) -> None:
    """In float32 as the hub has it, and quantized to int8 by ONNX Runtime."""
    from onnxruntime.quantization import quantize_dynamic

    for name in ("onnx/model.onnx", "tokenizer.json"):
        shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", name), folder)
    quantize_dynamic(folder / "model.onnx", folder / "model_int8.onnx")


SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAKERS: dict[str, Callable[[Path], None]] = {
    "smollm2_int4": partial(by_genai, SMOLLM2, "int4"),
    "minilm": minilm,
    "t5": partial(by_optimum, "google-t5/t5-small", "text2text-generation-with-past"),
    "whisper": partial(by_optimum, "openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    "smollm2": partial(by_optimum, SMOLLM2, "text-generation-with-past"),
}


def main(root: str, *names: str) -> None:
    for name in names or MAKERS:
        folder = Path(root, name)
        if folder.exists():
            continue
        # The folder is renamed last, so a folder that exists is complete.
        scratch = folder.with_name(f".{name}")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        MAKERS[name](scratch)
        scratch.rename(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
