"""Prints how far each file of variants.py is from its f32 model, under Sinter and ONNX Runtime.

A distance is the norm of the difference, over the norm of the f32 model's first output.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime


def under_runtime(model: Path, inputs: Path) -> tuple[str, Any]:
    """The name and the value of the first output."""
    session = onnxruntime.InferenceSession(model)
    with np.load(inputs) as arrays:
        return session.get_outputs()[0].name, session.run(None, dict(arrays))[0]


def under_sinter(program: Path, model: Path, inputs: Path, name: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.npz"
        subprocess.run([program, "run", model, "-i", inputs, "-o", results], check=True)
        with np.load(results) as arrays:
            return arrays[name]


def distance(result: Any, exact: Any) -> float:
    return float(np.linalg.norm(result - exact) / np.linalg.norm(exact))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="build/bin/sinter")
    parser.add_argument("files", type=Path, nargs="+", help="such as FOLDER/*.onnx")
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    print(f"{'':30}{'Sinter':>10}{'ONNX Runtime':>14}")
    for path in options.files:
        model = path.stem.partition("-")[0]
        inputs = path.with_name(f"{model}.npz")
        _, exact = under_runtime(path.with_name(f"{model}-f32.onnx"), inputs)
        name, result = under_runtime(path, inputs)
        theirs = distance(result, exact)
        ours = distance(under_sinter(options.program, path, inputs, name), exact)
        print(f"{path.stem:30}{ours:10.2e}{theirs:14.2e}", flush=True)


if __name__ == "__main__":
    main()
