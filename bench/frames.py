"""Races OpenCV at turning a 1080p frame into a model's input, in turns, and prints a Markdown table."""

import argparse
import statistics
from dataclasses import dataclass
from typing import Any, Literal, get_args

import cv2
import numpy as np
import onnx

import nybble
from bench import report
from bench.engines import median_ms_of
from bench.models import Array
from bench.report import Cells

WIDTH, HEIGHT = 1920, 1080
RUNS = 100
# OpenCV rounds to whole levels after each step.
MOST_LEVELS_APART = 3

Format = Literal["bgr", "rgba", "nv12", "i420"]


@dataclass(frozen=True)
class Row:
    format: Format
    side: int
    fit: Literal["stretch", "letterbox"]

    @property
    def name(self) -> str:
        return f"{self.format}-{self.side}"


ROWS = [Row(format, 224, "stretch") for format in get_args(Format)]
ROWS += [Row(format, 640, "letterbox") for format in get_args(Format)]


def frame_in(format: str) -> Any:
    smooth = cv2.resize(np.random.default_rng(0).integers(30, 226, (18, 32, 3), np.uint8), (WIDTH, HEIGHT))
    if format in ("bgr", "rgba"):
        return smooth if format == "bgr" else cv2.cvtColor(smooth, cv2.COLOR_BGR2RGBA)
    planes = cv2.cvtColor(smooth, cv2.COLOR_BGR2YUV_I420)
    if format == "nv12":
        planes[HEIGHT:] = planes[HEIGHT:].reshape(2, -1).T.reshape(-1, WIDTH)
    return planes


def with_opencv(row: Row, pixels: Array) -> Array:
    """Colours are converted after the resizing, where that is possible."""
    if row.format in ("nv12", "i420"):
        pixels = cv2.cvtColor(pixels, cv2.COLOR_YUV2RGB_NV12 if row.format == "nv12" else cv2.COLOR_YUV2RGB_I420)
    height = row.side if row.fit == "stretch" else row.side * HEIGHT // WIDTH
    small = cv2.resize(pixels, (row.side, height))
    if row.format == "rgba":
        small = cv2.cvtColor(small, cv2.COLOR_RGBA2RGB)
    if bar := (row.side - height) // 2:
        small = cv2.copyMakeBorder(small, bar, bar, 0, 0, cv2.BORDER_CONSTANT, value=(114, 114, 114))
    return np.asarray(cv2.dnn.blobFromImage(small, 1 / 255, swapRB=row.format == "bgr"))


def session_for(side: int, threads: int) -> nybble.InferenceSession:
    ports = [[onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 3, side, side])] for name in "xy"]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "input", ports[0], ports[1])
    return nybble.InferenceSession(onnx.helper.make_model(graph).SerializeToString(), threads=threads)


def line(arguments: argparse.Namespace, row: Row) -> Cells:
    pixels, session = frame_in(row.format), session_for(row.side, arguments.threads)

    def with_nybble() -> Array:
        return session.prepare(nybble.Frame(pixels, row.format, fit=row.fit)).array

    if np.abs(with_nybble() - with_opencv(row, pixels)).max() * 255 > MOST_LEVELS_APART:
        raise SystemExit(f"{row.name}: the two inputs differ.")
    rounds = [
        (median_ms_of(lambda: with_opencv(row, pixels), RUNS), median_ms_of(with_nybble, RUNS))
        for _ in range(arguments.rounds)
    ]
    theirs, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
    return {
        "frame": row.format,
        "input": f"{row.side}, {row.fit}",
        "OpenCV, ms": report.figure(theirs),
        "nybble, ms": report.figure(ours),
        "times as fast": report.figure(theirs / ours),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.frames", description=__doc__)
    arguments = report.parse_arguments(parser, [row.name for row in ROWS], "bench-frames.md")
    cv2.setNumThreads(arguments.threads)
    report.publish(
        [report.table([line(arguments, row) for row in ROWS if row.name in arguments.only])], arguments.output
    )


if __name__ == "__main__":
    main()
