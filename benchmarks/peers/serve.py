"""What the peers share. benchmarks/program does the same in C++, and must stay in step."""

import ctypes
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Message = dict[str, Any]

SAMPLES = 2048


def random_bits(positions: Any, seed: Any, word: Callable[[int], Any], bits: int = 16) -> Any:
    """That many bits for each position, the same in any engine. `word` makes a 32-bit constant.

    Input i of a case has the seed i + 1, and a weight has the hash of its name.
    """
    mask = word(0xFFFFFFFF)
    x = (positions + seed * word(0x3779B1)) & mask
    x = ((x ^ (x >> 16)) * word(0x45D9F3B)) & mask
    x = ((x ^ (x >> 16)) * word(0x45D9F3B)) & mask
    return (x ^ (x >> 16)) & ((1 << bits) - 1)


def seed_of(name: str) -> int:
    seed = 0
    for byte in name.encode():
        seed = (31 * seed + byte) & 0xFFFFFFFF
    return seed


def sample_positions(elements: int) -> list[int]:
    """Scattered, and with the last element, where a mistake in a loop's tail shows."""
    return [elements - 1 - (i * 2654435761) % elements for i in range(SAMPLES) if elements]


def resident_bytes(field: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status[field].split()[0])


def keep_pages() -> None:
    """By default glibc gives large blocks back, and every call pays for page faults again."""
    trim_threshold, mmap_max = -1, -4
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(mmap_max, 0)
    mallopt(trim_threshold, -1)


@dataclass
class Work:
    # Returns its outputs once the device has finished them.
    call: Callable[[], Any]
    # What gives the first result, if that is less than a whole call.
    first: Callable[[], Any] | None = None


def timed(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_us(call: Callable[[], Any], seconds: float) -> Message:
    end = time.perf_counter() + seconds
    times = [timed(call)]
    while time.perf_counter() < end:
        times.append(timed(call))
    return {"median_us": 1e6 * statistics.median(times)}


# The work of the last case, which may be timed again.
loaded: list[Work] = []


def measure(
    load: Callable[[], Work], describe: Callable[[Any], Message], request: Message
) -> Message:
    answer: Message = {"idle_bytes": resident_bytes("VmRSS")}
    start = time.perf_counter()
    work = load()
    (work.first or work.call)()
    answer["first_result_s"] = time.perf_counter() - start
    if request["first_only"]:
        return answer
    work.call()
    # Keeping pages is fastest but not leanest, so memory is read before that starts.
    answer["peak_bytes"] = resident_bytes("VmHWM")
    keep_pages()
    # Always the third call is checked: training has moved on alike, and CUDA graphs are replayed.
    answer["outputs"] = [describe(output) for output in work.call()]
    loaded.append(work)
    return answer


def serve(version: str, answer: Callable[[Message], Message]) -> None:
    # Whatever a library prints must not be taken for an answer.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    print(json.dumps({"version": version}), file=channel, flush=True)
    for line in sys.stdin:
        try:
            request = json.loads(line)
            if "time_seconds" in request:
                result = median_us(loaded[0].call, request["time_seconds"])
            else:
                loaded.clear()
                result = answer(request)
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
        print(json.dumps(result), file=channel, flush=True)
