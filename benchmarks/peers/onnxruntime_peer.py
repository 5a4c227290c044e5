"""ONNX Runtime on the CPU, with all its graph optimizations."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from peers.arrays import describe, inputs_of
from peers.serve import Message, Work, measure, serve


def open_session(file: Path, dims: dict[str, int] | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    for name, size in (dims or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def run_once(file: Path, feeds: dict[str, Any], dims: dict[str, int] | None = None) -> Work:
    session = open_session(file, dims)
    return Work(lambda: session.run(None, feeds))


def decode(file: Path, prompt: Any, following: Any) -> Work:
    session = open_session(file)
    binding = session.io_binding()
    logits_name, *new_names = (output.name for output in session.get_outputs())
    positions = np.arange(len(prompt) + len(following), dtype=np.int32)
    # With one buffer for the old keys and the new, the cache is updated in place.
    shape = next(item.shape for item in session.get_inputs() if item.name == "old_keys0")
    caches = np.zeros((len(new_names), *shape[:2], len(positions), shape[3]), np.float32)
    logits = np.empty((1, session.get_outputs()[0].shape[-1]), np.float32)
    binding.bind_ortvalue_output(logits_name, onnxruntime.OrtValue.ortvalue_from_numpy(logits))
    for name, cache in zip(new_names, caches, strict=True):
        value = onnxruntime.OrtValue.ortvalue_from_numpy(cache)
        binding.bind_ortvalue_input(name.replace("new", "old"), value)
        binding.bind_ortvalue_output(name, value)

    def extend(tokens: Any, filled: int) -> None:
        total = filled + len(tokens)
        feeds = {
            "tokens": tokens[None],
            "positions": positions[None, filled:total],
            "last": np.array([total - 1], np.int32),
            "total": np.array(total, np.int32),
        }
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        session.run_with_iobinding(binding)

    def generate(steps: int) -> list[Any]:
        extend(prompt, 0)
        for step in range(steps):
            logits.argmax()
            extend(following[step : step + 1], len(prompt) + step)
        return [logits[0]]

    return Work(lambda: generate(len(following)), lambda: generate(1))


def answer(request: Message) -> Message:
    folder, inputs = Path(request["folder"]), inputs_of(request)

    def load() -> Work:
        if request["name"] == "gpt2_decode":
            return decode(folder / "decode.onnx", *inputs)
        if request["name"] == "gpt2_forward":
            positions = np.arange(inputs[0].shape[1], dtype=np.int32)[None]
            return run_once(folder / "forward.onnx", {"tokens": inputs[0], "positions": positions})
        return run_once(folder / "model.onnx", {"x": inputs[0]}, request.get("dims"))

    return measure(load, describe, request)


if __name__ == "__main__":
    serve(onnxruntime.__version__, answer)
