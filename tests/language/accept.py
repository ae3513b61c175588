"""Edits real language and speech models, and decodes greedily with the results: accept.py ONNXCUT MODELS [NAME...].

MODELS is the folder that bench/zoo/language/make.py fills. A step that keeps results must give the original's tokens.
A step that changes no weight must also stay within the memory limit.
"""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from measure import ToolFailed, brief, run_once
from tokenizers import Tokenizer

Tensors = dict[str, np.ndarray]
Run = Callable[[Tensors], Tensors]

MOST_MEGABYTES = 150
TOKENS = 12
FIXED_STEPS = (0, 1, 5)  # A model of fixed sizes serves for one step of decoding, so these each get their own.


def chain(*paths: Path) -> Run:
    """Runs the files in order, each on the tensors of its inputs' names."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    sessions = [ort.InferenceSession(path, options) for path in paths]

    def run(feeds: Tensors) -> Tensors:
        tensors = dict(feeds)
        for session in sessions:
            results = session.run(None, {value.name: tensors[value.name] for value in session.get_inputs()})
            tensors.update(zip((value.name for value in session.get_outputs()), results, strict=True))
        return tensors

    return run


def graph_of(path: Path) -> onnx.GraphProto:
    return onnx.load(path, load_external_data=False).graph


def nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def sizes_of(value: onnx.ValueInfoProto) -> list[int | str]:
    return [dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in value.type.tensor_type.shape.dim]


def token_ids(folder: Path, text: str) -> np.ndarray:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    return np.array([tokenizer.encode(text).ids])


def chat_prompt(folder: Path) -> Tensors:
    return {"input_ids": token_ids(folder, "<|im_start|>user\nWhat is a compiler?<|im_end|>\n<|im_start|>assistant\n")}


def t5_prompt(folder: Path) -> Tensors:
    ids = token_ids(folder, "translate English to German: The old house by the river has a wonderful garden.")
    encoded = chain(folder / "encoder_model.onnx")({"input_ids": ids, "attention_mask": np.ones_like(ids)})
    states = {"encoder_hidden_states": encoded["last_hidden_state"], "encoder_attention_mask": np.ones_like(ids)}
    return {"input_ids": np.array([[0]]), **states}


def whisper_prompt(folder: Path) -> Tensors:
    """The audio is noise, so the prompt starts a sentence for the decoder to go on with."""
    features = np.random.default_rng(0).normal(0, 0.3, (1, 80, 3000)).astype(np.float32)
    encoded = chain(folder / "encoder_model.onnx")({"input_features": features})
    ids = token_ids(folder, "<|en|><|transcribe|><|notimestamps|> Once upon a time there was a")[:, :-1]
    return {"input_ids": np.delete(ids, 1, axis=1), "encoder_hidden_states": encoded["last_hidden_state"]}


def sentence(folder: Path) -> Tensors:
    ids = token_ids(folder, "A small model turns this sentence into a vector.")
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


@dataclass
class Subject:
    file: str
    prompt: Callable[[Path], Tensors]
    layer_ends: str  # Matches one tensor of each layer.
    tolerance: float = 1e-3  # For the scores, as a share of the largest.


SUBJECTS = {
    # ONNX Runtime rounds the activations of MatMulNBits to int8, which the standard operators do not.
    "smollm2_int4": Subject("model.onnx", chat_prompt, r"/model/layers\.\d+/mlp/down_proj/MatMul/output_0", 0.1),
    "t5": Subject("decoder_model_merged.onnx", t5_prompt, r"/decoder/block\.\d+/layer\.2/Add_output_0"),
    "whisper": Subject("decoder_model_merged.onnx", whisper_prompt, r"/model/decoder/layers\.\d+/Add_2_output_0"),
    # A change in the last bit may round an activation to the next int8 step.
    "minilm": Subject("model_int8.onnx", sentence, r"/encoder/layer\.[0-4]/output/LayerNorm/Add_1_output_0", 0.1),
    "smollm2": Subject("model.onnx", chat_prompt, r"/model/layers\.\d+/Add_1_output_0"),
}


@dataclass
class Check:
    tool: Path
    folder: Path
    subject: Subject
    scratch: Path
    megabytes: list[float] = field(default_factory=list)

    @property
    def model(self) -> Path:
        return self.folder / self.subject.file

    @cached_property
    def inputs(self) -> dict[str, list[int | str]]:
        return {value.name: sizes_of(value) for value in graph_of(self.model).input}

    @cached_property
    def prompt(self) -> Tensors:
        return self.subject.prompt(self.folder)

    def decode(self, run_for: Callable[[int, Tensors], Run]) -> list[np.ndarray]:
        """The scores at each step of greedy decoding; for a model without a cache, its embeddings."""
        feeds, scores = dict(self.prompt), []
        cache = [name for name in self.inputs if name.startswith("past_key_values")]
        if not cache:
            return [run_for(0, feeds)(feeds)["last_hidden_state"]]
        for name in cache:
            length = feeds["encoder_hidden_states"].shape[1] if ".encoder." in name else 0
            feeds[name] = np.zeros((1, self.inputs[name][1], length, self.inputs[name][3]), np.float32)
        for step in range(TOKENS):
            past, new = feeds[cache[0]].shape[2], feeds["input_ids"].shape[1]
            feeds["attention_mask"] = np.ones((1, past + new), np.int64)
            feeds["position_ids"] = np.arange(past, past + new)[None]
            feeds["use_cache_branch"] = np.array([step > 0])
            results = run_for(step, feeds)(feeds)
            scores.append(results["logits"][0, -1])
            feeds["input_ids"] = np.array([[scores[-1].argmax()]])
            for name in cache:
                if step == 0 or ".encoder." not in name:
                    feeds[name] = results[name.replace("past_key_values", "present")]
        return scores

    def decode_with(self, *paths: Path) -> list[np.ndarray]:
        run = chain(*paths)
        return self.decode(lambda step, feeds: run)

    def onnxcut(self, *words: str | Path) -> None:
        self.megabytes.append(run_once([self.tool, *words], timeout=1200).megabytes)

    def edited(self, *flags: str, name: str = "edited.onnx") -> Path:
        self.onnxcut(self.model, "-o", self.scratch / name, *flags)
        return self.scratch / name

    def parts(self, model: Path, *flags: str) -> list[Path]:
        folder = self.scratch / "parts"
        self.onnxcut("split", model, "-o", folder, *flags)
        return [folder / part["file"] for part in json.loads((folder / "parts.json").read_text())["parts"]]

    def one_branch(self, has_past: bool) -> list[str]:
        flags = [
            "--recipe",
            "set_constant",
            "--set",
            "tensor=use_cache_branch",
            "--set",
            f"value={json.dumps(has_past)}",
        ]
        return flags if "use_cache_branch" in self.inputs else []

    def simplify(self) -> list[np.ndarray]:
        return self.decode_with(self.edited())

    def cut_at_each_layer(self) -> list[np.ndarray]:
        runs = []
        for has_past in (False, True) if self.one_branch(True) else (True,):
            model = self.edited(*self.one_branch(has_past)) if self.one_branch(True) else self.model
            tensors = [name for node in graph_of(model).node for name in node.output]
            ends = [name for name in tensors if re.fullmatch(self.subject.layer_ends, name)]
            self.onnxcut(model, "--outputs", ends[len(ends) // 2], "--dry-run")
            parts = self.parts(model, *(word for name in ends for word in ("--at", name)))
            assert len(parts) == len(ends) + 1 > 4
            runs.append(chain(*parts))
        return self.decode(lambda step, feeds: runs[-1 if step else 0])

    def split_in_four(self) -> list[np.ndarray]:
        parts = self.parts(self.model, "--parts", "4")
        assert len(parts) == 4
        owners: dict[str, set[Path]] = {}
        for part in parts:
            graph = graph_of(part)
            for value in (*graph.input, *graph.output):
                if layer := re.match(r"(past_key_values|present)\.(\d+\.(\w+\.)?)", value.name):
                    owners.setdefault(layer[2], set()).add(part)
        assert all(len(found) == 1 for found in owners.values()), f"a layer's cache is in several parts: {owners}"
        return self.decode_with(*parts)

    def split_and_join(self) -> list[np.ndarray]:
        self.onnxcut("join", self.parts(self.model, "--parts", "4")[0].parent, "-o", self.scratch / "joined.onnx")
        return self.decode_with(self.scratch / "joined.onnx")

    def fix_all_sizes(self) -> list[np.ndarray]:
        original = chain(self.model)

        def run_for(step: int, feeds: Tensors) -> Run:
            if step not in FIXED_STEPS:
                return original
            sizes = {
                dim: size
                for name, dims in self.inputs.items()
                for dim, size in zip(dims, feeds[name].shape, strict=True)
                if isinstance(dim, str) and "+" not in dim
            }
            fixed = self.edited(*(f"--dim={dim}={size}" for dim, size in sizes.items()), *self.one_branch(step > 0))
            graph = graph_of(fixed)
            for value in (*graph.input, *graph.value_info, *graph.output):
                assert all(isinstance(size, int) for size in sizes_of(value)), f"{value.name} is {sizes_of(value)}"
            return chain(fixed)

        return self.decode(run_for)

    def lower(self) -> list[np.ndarray]:
        """An export without ONNX Runtime's operators first gets them from that runtime's optimizer."""
        fused, lowered = self.model, self.scratch / "lowered.onnx"
        if not any(node.domain for node in nodes_of(graph_of(fused))):
            options = ort.SessionOptions()
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            options.optimized_model_filepath = str(fused := self.scratch / "fused.onnx")
            options.log_severity_level = 3
            ort.InferenceSession(self.model, options)
        self.onnxcut(fused, "-o", lowered, "--opset", "21", "--lower", "re:^com.microsoft")
        assert not {node.domain for node in nodes_of(graph_of(lowered))} - {""}
        onnx.checker.check_model(lowered)
        return self.decode_with(lowered)

    def float16(self) -> list[np.ndarray]:
        converted = self.edited("--recipe", "float16")
        assert any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in graph_of(converted).initializer)
        return self.decode_with(converted)


STEPS = ("simplify", "cut_at_each_layer", "split_in_four", "split_and_join", "fix_all_sizes", "lower", "float16")


def judge(check: Check, step: str, expected: list[np.ndarray]) -> str:
    check.megabytes.clear()
    actual = getattr(check, step)()
    agree = [len(expected) == 1 or a.argmax() == b.argmax() for a, b in zip(expected, actual, strict=True)]
    same = agree.index(False) if False in agree else len(agree)
    error = max(np.abs(a - b).max() / np.abs(a).max() for a, b in list(zip(expected, actual, strict=True))[: same + 1])
    tokens = f"{same} of {len(agree)} tokens, " if len(agree) > 1 else ""
    figures = f"{tokens}off by {error:.1e} of the largest value, {max(check.megabytes):.0f} MB"
    if step == "float16":
        assert error <= max(check.subject.tolerance, 0.02), figures
    else:
        assert same == len(agree) and error <= check.subject.tolerance, figures
        assert step == "lower" or max(check.megabytes) < MOST_MEGABYTES, figures
    return figures


def main(tool: str, models: str, *words: str) -> int:
    """A word may also name a step."""
    failures = 0
    for name in [word for word in words if word not in STEPS] or SUBJECTS:
        with tempfile.TemporaryDirectory() as root:
            check = Check(Path(tool), Path(models, name), SUBJECTS[name], Path(root, "step"))
            expected = check.decode_with(check.model)
            if len(expected) > 1:
                tokenizer = Tokenizer.from_file(str(check.folder / "tokenizer.json"))
                print(f"{name}: {tokenizer.decode([int(scores.argmax()) for scores in expected], False)!r}")
            for step in [word for word in words if word in STEPS] or STEPS:
                check.scratch.mkdir()
                try:
                    print(f"{name} {step}: {judge(check, step, expected)}", flush=True)
                except (AssertionError, ToolFailed) as error:
                    print(f"{name} {step}: FAILED: {brief(error)}", flush=True)
                    failures += 1
                shutil.rmtree(check.scratch)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
