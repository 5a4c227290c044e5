"""Inputs and samples as NumPy arrays, for the peers that have no tensors of their own."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from peers.serve import Message, random_bits, sample_positions, seed_of

DTYPES = {"f32": np.float32, "i32": np.int32, "i64": np.int64, "u8": np.uint8}


def uniform(shape: Sequence[int], seed: int, low: float, span: float, bits: int = 16) -> Any:
    with np.errstate(over="ignore"):
        positions = np.arange(math.prod(shape), dtype=np.uint32)
        levels = random_bits(positions, np.uint32(seed), np.uint32, bits).astype(np.float32)
    return (levels * np.float32(span / 2**bits) + np.float32(low)).reshape(shape)


def seeded_weight(name: str, shape: Sequence[int]) -> Any:
    middle = 1.0 if len(shape) == 1 and name.endswith(".weight") else 0.0
    return uniform(shape, seed_of(name), middle - 1 / 32, 1 / 16)


def input_of(item: Message, seed: int) -> Any:
    values = uniform(item["shape"], seed, item["low"], item["span"], item["bits"])
    if item["diagonal"]:
        values += item["diagonal"] * np.eye(item["shape"][-1], dtype=np.float32)
    return values.astype(DTYPES[item["dtype"] or ("i32" if item["is_index"] else "f32")])


def inputs_of(request: Message) -> list[Any]:
    return [input_of(item, index + 1) for index, item in enumerate(request["inputs"])]


def describe(output: Any) -> Message:
    samples = output.ravel()[sample_positions(output.size)]
    return {"shape": list(output.shape), "samples": samples.tolist()}
