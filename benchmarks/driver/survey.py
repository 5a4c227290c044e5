"""What --architectures, --operations, --op-table and --cliffs share: many cases, and floors."""

import argparse
import bisect
import math
import re
import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any, TypeVar

from driver.engine import PEER_MODULES, TITLES, Answer, Launcher
from driver.files import Files
from driver.measure import Row, record
from driver.processes import Method, Processes
from driver.workloads import Case, Input

SomeCase = TypeVar("SomeCase", bound=Case)


def kernel_us(kernel_times: list[Answer]) -> float:
    return float(sum(kernel["us"] * kernel["launches"] for kernel in kernel_times))


class Floors:
    """The least time that a kernel can take on the device's own clock. That of its bytes is the
    time of a negation that moves as many, so it knows the caches and the cost of a launch."""

    def __init__(self, processes: Processes, device: str, dtype: str) -> None:
        def time_of(case: Case) -> float:
            answer = processes.ask({"sinter": case})["sinter"]
            if "error" in answer:
                sys.exit(f"The floors cannot be measured: {answer['error']}")
            return kernel_us(answer["kernel_times"])

        self._bytes = [2**power for power in range(12, 29 if device == "cpu" else 31, 2)]
        self._us = [time_of(Case("negate", (Input((size // 8,)),))) for size in self._bytes]
        side = 1024 if device == "cpu" else 4096
        product = Case("matmul", (Input((side, side)),) * 2, dtype=dtype)
        self._operations_per_us = 2 * side**3 / time_of(product)

    def us(self, size: float, operations: float) -> float:
        size = max(size, self._bytes[0])
        above = min(bisect.bisect(self._bytes, size), len(self._bytes) - 1)
        low, high = self._us[above - 1 : above + 1]
        share = math.log(size / self._bytes[above - 1], self._bytes[1] / self._bytes[0])
        moving = low * (high / low) ** share if share <= 1 else high * size / self._bytes[-1]
        return float(max(moving, operations / self._operations_per_us))

    def describe(self) -> str:
        rates = [
            f"{size / time / 1e3:,.0f} GB/s at {size >> 20} MiB"
            for size, time in list(zip(self._bytes, self._us, strict=True))[5::2]
        ]
        return f"Floors: {', '.join(rates)}; {self._operations_per_us / 1e3:,.0f} GFLOP/s."


class Survey:
    def __init__(self, launcher: Launcher, files: Files, options: argparse.Namespace) -> None:
        self.launcher = launcher
        self.options = options
        self.rows: list[Row] = []
        self._files = files

    def chosen(self, cases: Iterable[SomeCase]) -> list[SomeCase]:
        return [case for case in cases if re.search(self.options.filter, case.label())]

    def peers_among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.options.peers is None or name in self.options.peers]

    def start(
        self,
        seconds: float,
        rounds: int,
        profiles: bool,
        program: str | None = None,
        is_quick: bool = True,
    ) -> closing[Processes]:
        """`program` is one beside the usual."""
        launcher = self.launcher
        if program:
            launcher = replace(launcher, program=launcher.program.with_name(program))
        seconds = self.options.seconds or seconds
        # A profile takes its fastest call, so it minds less that another engine's threads spin.
        method = Method(seconds, is_quick, profiles, None, rounds, 0.005 if profiles else 0.03)
        return closing(Processes(launcher, self._files, method))

    def floors(self, dtype: str = "f32") -> Floors:
        with self.start(0.03, 1, profiles=True) as processes:
            return Floors(processes, self.options.device, dtype)

    def add(self, case: Case, answers: dict[str, Answer]) -> Row:
        """Checks each answer against that of the first peer."""
        row = Row(case)
        outputs = (a for name, a in answers.items() if name in PEER_MODULES and "outputs" in a)
        record(row, answers, next(outputs, None))
        self.rows.append(row)
        return row

    def failures(self) -> list[str]:
        return [
            f"{row.case.label()}: {TITLES[name]} FAILED: {cause}"
            for row in self.rows
            for name, cause in row.failures.items()
        ]

    def as_json(self) -> dict[str, Any]:
        rows = [asdict(row) | {"label": row.case.label(), "profile": ""} for row in self.rows]
        return {"version": 1, "device": self.options.device, "rows": rows}
