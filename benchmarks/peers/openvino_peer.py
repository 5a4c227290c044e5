"""OpenVINO on the CPU, at fixed shapes, for the least latency."""

import os
from pathlib import Path
from typing import Any

import openvino

from peers.arrays import describe, inputs_of
from peers.serve import Message, Work, measure, serve


def run_once(file: Path, x: Any) -> Work:
    settings = {
        "INFERENCE_NUM_THREADS": int(os.environ["OMP_NUM_THREADS"]),
        # Unasked, it takes bf16 where the processor has it.
        "INFERENCE_PRECISION_HINT": "bf16" if "SINTER_BF16_PRODUCTS" in os.environ else "f32",
    }
    core = openvino.Core()
    graph = core.read_model(file)
    graph.reshape({"x": x.shape})
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return Work(lambda: request.infer([x], share_inputs=True, share_outputs=True).to_tuple())


def answer(request: Message) -> Message:
    file, inputs = Path(request["folder"]) / "model.onnx", inputs_of(request)
    return measure(lambda: run_once(file, inputs[0]), describe, request)


if __name__ == "__main__":
    serve(openvino.__version__.partition("-")[0], answer)
