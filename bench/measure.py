"""Wall time, processor time and peak resident memory of whole processes."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
ENOUGH_SECONDS = 3

Command = Sequence[str | Path]


class ToolFailed(Exception):
    """The message is the end of what the tool printed."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    processor_seconds: float  # of all threads and child processes


def processor_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_once(command: Command, timeout: float) -> Cost:
    """Goes through GNU time, because a direct child would inherit this process's peak memory as its own."""
    with tempfile.NamedTemporaryFile("r") as report:
        timed: Command = [BIN / "time", "--format=%M", f"--output={report.name}", *command]
        start, used = time.perf_counter(), processor_seconds_of_children()
        with subprocess.Popen(timed, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0) as process:
            try:
                printed = process.communicate(timeout=timeout)[0]
            except subprocess.TimeoutExpired:
                raise ToolFailed(f"took more than {timeout:g} s") from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise ToolFailed(f"exit {process.returncode}: {brief(printed.decode(errors='replace'))}")
        return Cost(seconds, int(report.read()) * 1024 / 1e6, processor_seconds_of_children() - used)


def best_cost(command: Command, result: Path, runs: int, timeout: float) -> Cost:
    """The fastest of several runs, or of fewer for a slow command. Each run writes `result` afresh."""
    costs: list[Cost] = []
    while len(costs) < runs and sum(cost.seconds for cost in costs) < ENOUGH_SECONDS:
        result.unlink(missing_ok=True)
        costs.append(run_once(command, timeout))
    return min(costs, key=lambda cost: cost.seconds)


def brief(text: object) -> str:
    line = " ".join(str(text).split())
    return line if len(line) <= 200 else f"{line[:80]} ... {line[-115:]}"
