"""The two sides of the race. Each loads the model afresh for a turn, and leaves no thread behind to spin."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.models import Array, Inputs

# The same as `nybble bench` uses.
WARM_UP_SECONDS = 0.1
# The idle threads of a peer in this process spin for a while, and would take the cores from nybble.
PAUSE_SECONDS = 0.2


@dataclass(frozen=True)
class Job:
    model: Path
    inputs: Inputs
    runs: int
    """How many runs are timed in one turn."""
    options: tuple[str, ...] = ()
    """For nybble only."""

    @property
    def bits(self) -> int | None:
        return int(self.options[self.options.index("--bits") + 1]) if "--bits" in self.options else None


def median_ms_of(run: Callable[[], object], runs: int) -> float:
    def timed_run() -> float:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    warmed = 0.0
    while warmed < WARM_UP_SECONDS:
        warmed += timed_run()
    return 1000 * statistics.median(timed_run() for _ in range(runs))


def output_of(*command: str | Path) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed with status {result.returncode}.")
    return result.stdout.strip()


@dataclass(frozen=True)
class Nybble:
    command: Path
    threads: int

    def outputs(self, job: Job) -> list[Array]:
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder, "outputs.npz")
            self._call("run", job, "--output", saved)
            with np.load(saved) as arrays:
                return list(arrays.values())

    def first_outputs(self, job: Job, samples: list[Inputs]) -> list[Array]:
        return [self.outputs(replace(job, inputs=inputs))[0] for inputs in samples]

    def median_ms(self, job: Job) -> float:
        return float(self._call("bench", job, "--runs", str(job.runs))["median_ms"])

    def work(self, job: Job) -> tuple[float, float]:
        """The arithmetic operations of one run, and the bytes of its packed weights, inputs and outputs."""
        shapes = [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in job.inputs.items()]
        report = json.loads(output_of(self.command, "inspect", job.model, "--json", *shapes, *job.options))
        profile = self._call("bench", job, "--runs", "1", "--profile")["profile"]
        operations = sum(step.get("gflops", 0) * step["median_ms"] * 1e6 for step in profile)
        # Packing may narrow the scales, so the stored size would overstate what is read.
        return operations, report["peak_bytes"] - report["arena_bytes"]

    def _call(self, verb: str, job: Job, *more: str | Path) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            inputs = []
            for name, array in job.inputs.items():
                np.save(Path(folder, f"{name}.npy"), array)
                inputs += ["--input", f"{name}={folder}/{name}.npy"]
            options = ["--json", "--threads", str(self.threads), *job.options, *more]
            return json.loads(output_of(self.command, verb, job.model, *inputs, *options))


@dataclass(frozen=True)
class OnnxRuntime:
    """With every graph optimisation, its threads spinning as they do by default, and buffers bound once."""

    threads: int
    avoids_saturation: bool = False
    """Without VNNI, its quickest 8-bit sums can saturate."""

    def outputs(self, job: Job) -> list[Array]:
        return list(self._session(job).run(None, job.inputs))

    def first_outputs(self, job: Job, samples: list[Inputs]) -> list[Array]:
        session = self._session(job)
        return [session.run(None, inputs)[0] for inputs in samples]

    def median_ms(self, job: Job) -> float:
        session = self._session(job)
        outputs = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in session.run(None, job.inputs)]
        binding = session.io_binding()
        for name, array in job.inputs.items():
            binding.bind_cpu_input(name, array)
        for output, value in zip(session.get_outputs(), outputs, strict=True):
            binding.bind_ortvalue_output(output.name, value)
        return median_ms_of(lambda: session.run_with_iobinding(binding), job.runs)

    def _session(self, job: Job) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.add_session_config_entry("session.x64quantprecision", str(int(self.avoids_saturation)))
        return onnxruntime.InferenceSession(job.model, options, providers=["CPUExecutionProvider"])
