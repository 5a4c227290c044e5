"""Checks each NAME.onnx in a folder, and runs it under ONNX Runtime on each NAME.RUN.npz.

The outputs go to NAME.RUN.out.npz, or what went wrong to NAME.RUN.error. NAME.nodes lists each
node's operator and name.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def run(model: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    nodes = onnx.load(model, load_external_data=False).graph.node
    model.with_suffix(".nodes").write_text("".join(f"{n.op_type} {n.name}\n" for n in nodes))
    session = None
    for inputs in sorted(model.parent.glob(f"{model.stem}.*.npz")):
        try:
            if session is None:
                onnx.checker.check_model(model, full_check=True)
                session = onnxruntime.InferenceSession(model, options)
            with np.load(inputs) as arrays:
                results = session.run(None, dict(arrays))
            names = [output.name for output in session.get_outputs()]
            np.savez(inputs.with_suffix(".out.npz"), **dict(zip(names, results, strict=True)))
        except Exception as error:  # The test decides what it means.
            inputs.with_suffix(".error").write_text(str(error))


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
        run(path)
