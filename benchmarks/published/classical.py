"""Times one row through scikit-learn models, from a C library and from ONNX Runtime.

Sinter's side is a C program. ONNX Runtime is called from Python with its inputs and outputs bound,
and what such a call costs for a model that does nothing is taken off, so its time is a low bound.
Each call gets the next of many rows, on one thread. It needs requirements.txt of this folder.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import skl2onnx
from sklearn import datasets, ensemble, linear_model, neural_network, pipeline, preprocessing

ROWS = 512
FEATURES = 30
CLASSES = 3
ROUNDS = 30

CALLER = r"""
#include <stdalign.h>
#include <stdio.h>
#include <time.h>
#include "model.h"

static alignas(64) char arena[model_ARENA_BYTES + 1];
static float rows[ROWS][FEATURES], scores[ROWS][CLASSES];
static int64_t labels[ROWS];

int main(void) {
  model_context context = {0};
  context.arena = arena;
  if (fread(rows, sizeof rows, 1, stdin) != 1) return 1;
  double best = 1e9;
  for (int round = 0; round < ROUNDS; ++round) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < ROWS; ++i) {
      if (model_run(&context, rows[i], &labels[i], scores[i]) != 0) return 1;
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    const double took = (end.tv_sec - start.tv_sec) + (end.tv_nsec - start.tv_nsec) * 1e-9;
    if (took < best) best = took;
  }
  fwrite(&best, sizeof best, 1, stdout);
  fwrite(labels, sizeof labels, 1, stdout);
  fwrite(scores, sizeof scores, 1, stdout);
  return 0;
}
"""


def estimators() -> dict[str, Any]:
    def scaled(last: Any) -> Any:
        return pipeline.make_pipeline(preprocessing.StandardScaler(), last)

    return {
        "forest": ensemble.RandomForestClassifier(random_state=0),
        "boosting": ensemble.GradientBoostingClassifier(max_features=6, random_state=0),
        "logistic": scaled(linear_model.LogisticRegression()),
        "mlp": scaled(neural_network.MLPClassifier(early_stopping=True, random_state=0)),
    }


def from_c(program: Path, model: Path, rows: Any) -> tuple[float, Any, Any]:
    """The seconds of a call, the labels and the scores."""
    with tempfile.TemporaryDirectory() as folder:

        def run(*command: str | Path, given: bytes = b"") -> bytes:
            done = subprocess.run(
                command, cwd=folder, input=given, stdout=subprocess.PIPE, check=True
            )
            return done.stdout

        run(
            program,
            "compile",
            model,
            "-o",
            ".",
            "--name",
            "model",
            "--dim",
            "X_0=1",
            "--threads",
            "1",
        )
        sizes = {"ROWS": ROWS, "FEATURES": FEATURES, "CLASSES": CLASSES, "ROUNDS": ROUNDS}
        Path(folder, "caller.c").write_text(CALLER)
        run("cc", "-O2", *(f"-D{k}={v}" for k, v in sizes.items()), "caller.c", "libmodel.a", "-lm")
        answer = run("./a.out", given=rows.tobytes())
    labels = np.frombuffer(answer, np.int64, ROWS, 8)
    scores = np.frombuffer(answer, np.float32, offset=8 + labels.nbytes).reshape(ROWS, CLASSES)
    return float(np.frombuffer(answer, np.float64, 1)[0]) / ROWS, labels, scores


def from_runtime(model: Any, rows: Any) -> tuple[float, list[Any]]:
    """The seconds of a call, and the outputs for all rows."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    outputs = session.run(None, {"X": rows})
    bindings = [session.io_binding() for _ in rows]
    for i, binding in enumerate(bindings):
        binding.bind_cpu_input("X", rows[i : i + 1])
        for spec, array in zip(session.get_outputs(), outputs, strict=True):
            part = array[i : i + 1]
            binding.bind_output(spec.name, "cpu", 0, part.dtype, part.shape, part.ctypes.data)
    best = float("inf")
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for binding in bindings:
            session.run_with_iobinding(binding)
        best = min(best, time.perf_counter() - start)
    return best / ROWS, outputs


def idle_model() -> Any:
    return onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 17]>
        idle (float[n, {FEATURES}] X) => (float[n, {FEATURES}] Y) {{ Y = Identity(X) }}"""
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="build/bin/sinter")
    parser.add_argument("folder", type=Path, help="for the models; those that it has are kept")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    x, y = datasets.make_classification(
        2000 + ROWS, FEATURES, n_informative=12, n_classes=CLASSES, random_state=0
    )
    rows, known = np.split(x.astype(np.float32), [ROWS])
    idle = from_runtime(idle_model(), rows)[0]
    print(f"Microseconds a row. An idle call of ONNX Runtime takes {idle * 1e6:.2f}.")
    print(
        f"{'':10}{'Sinter':>8}{'ONNX Runtime':>14}{'less idle':>11}{'ratio':>7}{'difference':>12}"
    )
    failures = 0
    for name, estimator in estimators().items():
        path = options.folder.absolute() / f"{name}.onnx"
        if not path.exists():
            fitted = estimator.fit(known, y[ROWS:])
            # Building a map for each row would cost ONNX Runtime more.
            onnx.save(skl2onnx.to_onnx(fitted, known[:1], options={"zipmap": False}), path)
        ours, labels, scores = from_c(options.program.absolute(), path, rows)
        whole, expected = from_runtime(onnx.load(path), rows)
        difference = float(np.abs(scores - expected[1]).max())
        failures += not (np.array_equal(labels, expected[0]) and difference < 1e-5)
        times = f"{ours * 1e6:8.2f}{whole * 1e6:14.2f}{(whole - idle) * 1e6:11.2f}"
        print(f"{name:10}{times}{(whole - idle) / ours:7.1f}{difference:12.1e}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
