"""What the peers share. benchmarks/program does the same in C++, and must stay in step."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]

SAMPLES = 2048
LEAST_CALLS = 3


def random_bits(positions: Any, seed: Any, word: Callable[[int], Any]) -> Any:
    """Sixteen bits for each position, the same in any engine. `word` makes a 32-bit constant.

    Input i of a case has the seed i + 1, and a weight has the hash of its name.
    """
    mask = word(0xFFFFFFFF)
    x = (positions + seed * word(0x3779B1)) & mask
    x = ((x ^ (x >> 16)) * word(0x45D9F3B)) & mask
    x = ((x ^ (x >> 16)) * word(0x45D9F3B)) & mask
    return (x ^ (x >> 16)) & 0xFFFF


def seed_of(name: str) -> int:
    seed = 0
    for byte in name.encode():
        seed = (31 * seed + byte) & 0xFFFFFFFF
    return seed


def sample_positions(elements: int) -> list[int]:
    """Scattered, and with the last element, where a mistake in a loop's tail shows."""
    return [elements - 1 - (i * 2654435761) % elements for i in range(SAMPLES)]


def measure(call: Callable[[], Any], describe: Callable[[Any], Message], seconds: float) -> Message:
    """`call` returns its outputs once the device has finished them."""
    start = time.perf_counter()
    call()
    first_result_s = time.perf_counter() - start
    # CUDA graphs are recorded on a later call. The one that is checked is among those replayed.
    call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < LEAST_CALLS or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return {
        "median_us": 1e6 * statistics.median(times),
        "first_result_s": first_result_s,
        "outputs": [describe(output) for output in call()],
    }


def serve(version: str, answer: Callable[[Message], Message]) -> None:
    # Whatever a library prints must not be taken for an answer.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    print(json.dumps({"version": version}), file=channel, flush=True)
    for line in sys.stdin:
        try:
            result = answer(json.loads(line))
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
        print(json.dumps(result), file=channel, flush=True)
