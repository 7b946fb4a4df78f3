"""OpenVINO, MNN and ncnn: their converters, and the settings that are worth trying."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.engines import Job
from bench.models import GROUP, Array, Inputs, kept

ROOT = Path(__file__).parents[1]


class PeerError(Exception):
    """Its text is for the table."""


def call(failure: str, *command: str | Path, folder: Path = ROOT) -> None:
    no_telemetry = os.environ | {"CI": "true"}  # OpenVINO reports its use otherwise.
    result = subprocess.run(
        command, cwd=folder, env=no_telemetry, capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode != 0:
        print((result.stdout + result.stderr)[-1000:], file=sys.stderr)
        raise PeerError(failure)


def as_it_is(job: Job, folder: Path) -> Path:
    return job.model


def convert_for_mnn(job: Job, folder: Path) -> Path:
    def write(path: Path) -> None:
        options = ["-f", "ONNX", "--modelFile", str(job.model), "--MNNModel", str(path), "--bizCode", "bench"]
        if job.bits:
            options += ["--weightQuantBits", str(job.bits), "--weightQuantAsymmetric=1"]
        if job.bits == 4:
            options += ["--weightQuantBlock", str(GROUP)]
        # The `mnnconvert` command is this call, and a report of its use to its makers.
        call("does not convert", sys.executable, "-c", "import _tools, sys; _tools.mnnconvert(sys.argv)", *options)
        if not path.exists():
            raise PeerError("does not convert")

    return kept(folder / f"{job.model.stem}-{job.bits or 32}.mnn", write)


def with_one_input(job: Job) -> onnx.ModelProto:
    """The others become constants: pnnx traces BERT on token types that do not exist, and ncnn cannot cast a mask."""
    model = onnx.load(job.model)
    for other in model.graph.input[1:]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(job.inputs[other.name], other.name))
    del model.graph.input[1:]
    return model


def convert_for_ncnn(job: Job, folder: Path) -> Path:
    def write(path: Path) -> None:
        first = next(iter(job.inputs.values()))
        shape = str(list(first.shape)).replace(" ", "") + ("i64" if first.dtype == np.int64 else "f32")
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            onnx.save(with_one_input(job), work / "m.onnx")
            pnnx = Path(sys.executable).with_name("pnnx")
            call("does not convert", pnnx, "m.onnx", f"inputshape={shape}", "fp16=0", folder=work)
            shutil.move(work / "m.ncnn.bin", folder / f"{job.model.stem}.bin")
            shutil.move(work / "m.ncnn.param", path)

    return kept(folder / f"{job.model.stem}.param", write)


@dataclass(frozen=True)
class Peer:
    name: str
    convert: Callable[[Job, Path], Path]
    choices: tuple[dict[str, Any], ...]


OPENVINO = Peer("OpenVINO", as_it_is, ({"ENABLE_HYPER_THREADING": True}, {"ENABLE_HYPER_THREADING": False}))
# With low memory, quantised weights stay so and meet int8 activations. Otherwise they are widened to floats.
MNN_INT8 = {"memory": 2}
MNN = Peer("MNN", convert_for_mnn, ({"memory": 0}, {"memory": 1}, MNN_INT8))
NCNN = Peer("ncnn", convert_for_ncnn, ({}, {"use_winograd63_convolution": False}, {"use_sgemm_convolution": False}))


@dataclass(frozen=True)
class Entrant:
    """A peer with one choice of settings, and the file that its converter wrote."""

    peer: Peer
    model: Path
    threads: int
    settings: dict[str, Any]

    def turn(self, job: Job, samples: list[Inputs] | None = None) -> tuple[list[Array], float]:
        """Its outputs, or the first for each of the samples, and its median time in ms."""
        turn = {
            "peer": self.peer.name,
            "model": str(self.model),
            "threads": self.threads,
            "settings": self.settings,
            "runs": job.runs,
        }
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "turn.json").write_text(json.dumps(turn))
            np.savez(folder / "inputs.npz", allow_pickle=False, **job.inputs)
            for index, inputs in enumerate(samples or []):
                np.savez(folder / f"sample{index:06}.npz", allow_pickle=False, **inputs)
            call("does not run", sys.executable, "-m", "bench.peer_process", folder)
            with np.load(folder / "outputs.npz") as outputs:
                return list(outputs.values()), float((folder / "median_ms").read_text())

    def first_outputs(self, job: Job, samples: list[Inputs]) -> list[Array]:
        return self.turn(replace(job, runs=1), samples)[0]

    def median_ms(self, job: Job) -> float:
        return self.turn(job)[1]


def fastest_entrant(
    peer: Peer, job: Job, folder: Path, threads: int, is_right: Callable[[list[Array]], bool]
) -> Entrant:
    """Of the choices that give the right answer."""
    model = peer.convert(job, folder)
    entrants = [Entrant(peer, model, threads, settings) for settings in peer.choices]
    turns = [entrant.turn(job) for entrant in entrants]
    right = [(ms, index) for index, (outputs, ms) in enumerate(turns) if is_right(outputs)]
    if not right:
        raise PeerError("wrong answer")
    return entrants[min(right)[1]]
