"""The fixture `onnxcut` runs the binary that $ONNXCUT names, or build/onnxcut, in a folder of the test's own."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import pytest
from support import ROOT, parse

Source = onnx.ModelProto | str | Path


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


class Onnxcut:
    def __init__(self, folder: Path):
        self.binary = Path(os.environ.get("ONNXCUT", ROOT / "build/onnxcut")).absolute()
        self.folder = folder
        self.last = Result(0, "", "")

    def __call__(self, *words: object, status: int | None = 0) -> Result:
        """Runs it, and checks the exit status unless that is None."""
        command = [self.binary, *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.folder, timeout=600)
        self.last = Result(done.returncode, done.stdout, done.stderr)
        assert status in (None, done.returncode), f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
        return self.last

    def save(self, model: Source, name: str = "model.onnx") -> Path:
        """The path of a model that is given as ONNX text, a ModelProto or a path."""
        if isinstance(model, Path):
            return model
        onnx.save(parse(model) if isinstance(model, str) else model, self.folder / name)
        return self.folder / name

    def apply(
        self, model: Source, *flags: object, steps: list[Any] | None = None, checks: bool = True
    ) -> onnx.ModelProto:
        """The model that the flags and recipe steps give, which must pass the full checker unless `checks` is off."""
        self(self.save(model), "-o", "result.onnx", *flags, *self._recipe(steps))
        if checks:
            onnx.checker.check_model(self.folder / "result.onnx", full_check=True)
        return onnx.load(self.folder / "result.onnx")

    def refuses(self, model: Source, *flags: object, steps: list[Any] | None = None, status: int = 2) -> str:
        """The error message of a run that must fail and write nothing."""
        result = self(self.save(model), "-o", "refused.onnx", *flags, *self._recipe(steps), status=status)
        assert not (self.folder / "refused.onnx").exists()
        assert "a fault in onnxcut" not in result.stderr
        return result.stderr

    def _recipe(self, steps: list[Any] | None) -> list[str]:
        if steps is None:
            return []
        (self.folder / "recipe.json").write_text(json.dumps({"version": 1, "steps": steps}))
        return ["--recipe", "recipe.json"]


@pytest.fixture
def onnxcut(tmp_path: Path) -> Onnxcut:
    return Onnxcut(tmp_path)
