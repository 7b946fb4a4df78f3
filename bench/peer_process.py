"""One turn of OpenVINO, MNN or ncnn. It has a process of its own, since they bring thread pools that never end."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.engines import median_ms_of
from bench.models import Array, Inputs

# Given inputs stand for this and later runs. They have the shapes of those that it was loaded with.
Run = Callable[[Inputs | None], list[Array]]
Settings = dict[str, Any]


def load_openvino(model: str, inputs: Inputs, threads: int, settings: Settings) -> Run:
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(array.shape) for name, array in inputs.items()})
    hints = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(network, "CPU", hints | settings).create_infer_request()

    def run(given: Inputs | None) -> list[Array]:
        inputs.update(given or {})
        return list(request.infer(inputs, share_inputs=True, share_outputs=True).values())

    return run


def load_mnn(model: str, inputs: Inputs, threads: int, settings: Settings) -> Run:
    import MNN

    high_precision = 1
    manager = MNN.nn.create_runtime_manager(
        ({"backend": 0, "numThread": threads, "precision": high_precision} | settings,)
    )
    network = MNN.nn.load_module_from_file(model, list(inputs), [], runtime_manager=manager, shape_mutable=False)

    def variable(array: Array) -> Any:
        is_float = array.dtype == np.float32
        values, dtype = (array, MNN.expr.float) if is_float else (array.astype(np.int32), MNN.expr.int)
        return MNN.expr.const(values, list(array.shape), MNN.expr.NCHW, dtype)

    variables = [variable(array) for array in inputs.values()]
    kept: list[Any] = []  # What is read is a view of these.

    def run(given: Inputs | None) -> list[Array]:
        if given:
            variables[:] = map(variable, given.values())
        kept[:] = [MNN.expr.convert(output, MNN.expr.NCHW) for output in network.forward(variables)]
        if not kept:
            raise SystemExit("MNN cannot run what its converter wrote.")
        return [output.read() for output in kept]

    return run


def load_ncnn(model: str, inputs: Inputs, threads: int, settings: Settings) -> Run:
    import ncnn

    network = ncnn.Net()
    narrow = ("use_fp16_packed", "use_fp16_storage", "use_fp16_arithmetic", "use_bf16_storage", "use_vulkan_compute")
    for name, value in (dict.fromkeys(narrow, False) | {"num_threads": threads} | settings).items():
        setattr(network.opt, name, value)
    if network.load_param(model) != 0 or network.load_model(str(Path(model).with_suffix(".bin"))) != 0:
        raise SystemExit("ncnn cannot load what its converter wrote.")

    def matrix_of(arrays: Inputs) -> Any:
        """It has no batch axis, and no 64-bit integers."""
        first = next(iter(arrays.values()))[0]
        values = first.astype(np.int32) if first.dtype == np.int64 else first
        return ncnn.Mat(values).clone()

    matrix = matrix_of(inputs)

    def run(given: Inputs | None) -> list[Array]:
        nonlocal matrix
        matrix = matrix_of(given) if given else matrix
        with network.create_extractor() as extractor:
            extractor.input("in0", matrix)
            return [np.array(extractor.extract(name)[1]) for name in network.output_names()]

    return run


def main() -> None:
    """Its argument is a folder with turn.json, inputs.npz and any samples. It adds outputs.npz and median_ms."""
    folder = Path(sys.argv[1])
    turn = json.loads((folder / "turn.json").read_text())
    load = {"OpenVINO": load_openvino, "MNN": load_mnn, "ncnn": load_ncnn}[turn["peer"]]
    run = load(turn["model"], dict(np.load(folder / "inputs.npz")), turn["threads"], turn["settings"])
    firsts = [run(dict(np.load(sample)))[0].copy() for sample in sorted(folder.glob("sample*.npz"))]
    np.savez(folder / "outputs.npz", *(firsts or run(None)))
    (folder / "median_ms").write_text(str(median_ms_of(lambda: run(None), turn["runs"])))


if __name__ == "__main__":
    main()
