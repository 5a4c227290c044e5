"""Times each file of variants.py under Sinter, ONNX Runtime and OpenVINO, on the CPU.

The engines take turns, and each figure is the best of its rounds' medians. The ratio is the better
peer's time over Sinter's in a process. Its C library gets its threads from OpenMP.
OpenVINO keeps to f32 for what is not quantized, as the others do.
Unasked, it would also round the inputs of 4-bit products to int8, which only some files allow.
"""

import argparse
import ctypes
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import openvino

ROUNDS = 3
SECONDS = 0.3
# Idle workers of the peers spin for a while, on the cores that the next engine needs.
PAUSE = 0.2
INT8_LEVEL = 4

CALLER = """
#include <stdalign.h>
#include "model.h"
static int with_openmp(void* user, int count, model_task task, void* closure) {
#pragma omp parallel for num_threads(count)
  for (int index = 0; index < count; ++index) task(closure, index);
  return 0;
}
alignas(64) static char arena[model_ARENA_BYTES];
model_context context = {.arena = arena, .parallel_for = with_openmp};
"""

Timer = Callable[[], float]


def timer_of(call: Callable[[], Any]) -> Timer:
    def median_seconds() -> float:
        call()
        times: list[float] = []
        while sum(times) < SECONDS:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    return median_seconds


def under_runtime(model: Path, inputs: dict[str, Any], threads: int) -> Timer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    return timer_of(lambda: session.run(None, inputs))


def allows_int8_inputs(model: Path) -> bool:
    products = [node for node in onnx.load(model).graph.node if node.op_type == "MatMulNBits"]
    return all(
        any(each.name == "accuracy_level" and each.i == INT8_LEVEL for each in node.attribute)
        for node in products
    )


def under_openvino(model: Path, inputs: dict[str, Any], threads: int) -> Timer:
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    if not allows_int8_inputs(model):
        settings["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = 0
    core = openvino.Core()
    try:
        graph = core.read_model(model)
        graph.reshape({name: array.shape for name, array in inputs.items()})
        request = core.compile_model(graph, "CPU", settings).create_infer_request()
    except RuntimeError:
        return lambda: float("inf")
    return timer_of(lambda: request.infer(inputs, share_inputs=True, share_outputs=True))


def under_sinter(program: Path, model: Path, inputs: Path, threads: int) -> Timer:
    command = [str(word) for word in (program, "bench", model, "-i", inputs, "--json")]
    command += ["--threads", str(threads), "--seconds", str(SECONDS)]
    return lambda: float(json.loads(subprocess.check_output(command))["median_us"]) * 1e-6


def from_library(program: Path, model: Path, inputs: dict[str, Any], threads: int) -> Timer:
    session = onnxruntime.InferenceSession(model)
    arrays = [inputs[given.name] for given in session.get_inputs()] + session.run(None, inputs)
    sizes = {
        f"--dim={name}={extent}"
        for given in session.get_inputs()
        for name, extent in zip(given.shape, inputs[given.name].shape, strict=True)
        if isinstance(name, str)
    }
    with tempfile.TemporaryDirectory() as folder:
        options = ["-o", folder, "--name", "model", f"--threads={threads}", *sizes]
        subprocess.run([program, "compile", model, *options], check=True, stdout=subprocess.DEVNULL)
        Path(folder, "caller.c").write_text(CALLER)
        link = "cc -O2 -fopenmp -fPIC -shared caller.c -u model_run libmodel.a -lm -o model.so"
        subprocess.run(link.split(), cwd=folder, check=True)
        library = ctypes.CDLL(str(Path(folder, "model.so")))
    context = ctypes.byref(ctypes.c_char.in_dll(library, "context"))
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in arrays]

    def call() -> None:
        if status := library.model_run(context, *pointers):
            raise RuntimeError(f"the library of {model} gave status {status}")

    return timer_of(call)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="build/bin/sinter")
    parser.add_argument("files", type=Path, nargs="+", help="such as FOLDER/*.onnx")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    titles = ("Sinter", "From C", "Runtime", "OpenVINO", "Ratio")
    print(f"{'ms a call; inf if refused':30}" + "".join(f"{title:>9}" for title in titles))
    ratios = []
    for path in options.files:
        archive = path.with_name(path.stem.partition("-")[0] + ".npz")
        with np.load(archive) as arrays:
            inputs = dict(arrays)
        timers = (
            under_sinter(options.program, path, archive, options.threads),
            from_library(options.program, path, inputs, options.threads),
            under_runtime(path, inputs, options.threads),
            under_openvino(path, inputs, options.threads),
        )
        best = [float("inf")] * len(timers)
        for _ in range(ROUNDS):
            for engine, timer in enumerate(timers):
                time.sleep(PAUSE)
                best[engine] = min(best[engine], timer())
        ratios.append(min(best[2:]) / best[0])
        cells = "".join(f"{seconds * 1e3:9.2f}" for seconds in best)
        print(f"{path.stem:30}{cells}{ratios[-1]:9.2f}", flush=True)
    print(f"{'geometric mean':66}{statistics.geometric_mean(ratios):9.2f}")


if __name__ == "__main__":
    main()
