"""The stages that look for wrong answers, and the profiles."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from bench.gpu import models
from bench.gpu.bundle import WORK, environment, output_of, program

TESTS = ("gpu_layers_test", "gpu_operations_test", "gpu_runtime_test")
HOT_STEPS = ("linear Q4_K 14336 4096 1", "linear Q4_K 14336 4096 512", "attention 1 32000", "attention 512 4000")
METRICS = (
    "gpu__time_duration.sum",
    "dram__throughput.avg.pct_of_peak_sustained_elapsed",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "smsp__issue_active.avg.pct_of_peak_sustained_elapsed",
    "sm__warps_active.avg.pct_of_peak_sustained_elapsed",
)


def run_tests(is_sample: bool) -> None:
    """The suites of `nybble devices --check`, and graphs and decoders that are replayed. Compiling takes the time."""
    shards = os.cpu_count() or 1

    def run_shard(test: str, index: int) -> subprocess.CompletedProcess[str]:
        settings = {"GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(index), "NYBBLE_TEST_BACKEND": "cuda"}
        if is_sample:
            settings["NYBBLE_TEST_SAMPLE"] = "1"
        return subprocess.run([program(test)], env=environment(**settings), capture_output=True, text=True, check=False)

    with ThreadPoolExecutor(shards) as pool:
        jobs = [pool.submit(run_shard, test, index) for test in TESTS for index in range(shards)]
    results = [job.result() for job in jobs]
    failures = [result.stdout + result.stderr for result in results if result.returncode != 0]
    print(f"{sum(result.stdout.count('[       OK ]') for result in results)} tests passed.")
    if failures:
        raise SystemExit("\n".join(failures))


def sanitize() -> None:
    for decoder in (models.SMALL, replace(models.SMALL, name="small-experts", experts=8, chosen=2)):
        work = ("--prompt-tokens", 150, "--new-tokens", 2, "--depth", 200, "--runs", 1)
        bench = (program("nybble"), "bench", decoder.file(WORK), "--backend", "cuda", "--no-fallback", *work)
        for tool in ("memcheck", "racecheck"):
            summary = output_of("compute-sanitizer", "--tool", tool, "--error-exitcode", 1, *bench).splitlines()[-1]
            print(f"{decoder.name}, {tool}: {summary.strip('= ')}")


def profile() -> None:
    options = ("--clock-control", "none", "--kernel-name", "regex:mma|few_rows", "--metrics", ",".join(METRICS))
    print(output_of("ncu", *options, program("nybble-gpu-kernels"), "--once", *HOT_STEPS))
