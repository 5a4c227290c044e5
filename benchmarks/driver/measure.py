"""Runs one case on every engine in turn, compares the results, and works out the floor."""

import math
from dataclasses import asdict, dataclass, field

from driver import workloads
from driver.engine import TITLES, Answer, Engine
from driver.workloads import Case

# The largest difference allowed in an output, over its largest value. Twelve blocks that each
# round to eight bits drift apart by some hundredths.
TOLERANCES = {"f32": 1e-4, "bf16": 5e-2}


@dataclass
class Row:
    case: Case
    # Only of engines that ran, and agreed with the reference.
    median_us: dict[str, float] = field(default_factory=dict)
    first_result_s: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    floor_us: float | None = None
    # That Sinter launches in one call.
    kernels: int | None = None
    # Of Sinter against the first peer that ran.
    relative_error: float | None = None

    def speedup(self) -> float | None:
        peers = [time for name, time in self.median_us.items() if name != "sinter"]
        if not peers or "sinter" not in self.median_us:
            return None
        return min(peers) / self.median_us["sinter"]


def relative_error(answer: Answer, reference: Answer) -> float:
    """The worst over the outputs; infinite if shapes differ or a value is not finite."""
    if [o["shape"] for o in answer["outputs"]] != [o["shape"] for o in reference["outputs"]]:
        return math.inf
    worst = 0.0
    for output, expected in zip(answer["outputs"], reference["outputs"], strict=True):
        got, wanted = output["samples"], expected["samples"]
        if any(value is None or not math.isfinite(value) for value in got + wanted):
            return math.inf
        difference = max(abs(a - b) for a, b in zip(got, wanted, strict=True))
        worst = max(worst, difference / (max(map(abs, wanted)) or 1.0))
    return worst


class Bench:
    def __init__(self, sinter: Engine, peers: list[Engine], device: str, seconds: float) -> None:
        self._sinter = sinter
        self._peers = peers
        self._device = device
        self._seconds = seconds
        self._peer_answers: dict[Case, dict[str, Answer]] = {}
        self.bytes_per_us: float | None = None
        self.operations_per_us: dict[str, float | None] = {}

    def _ask(self, engine: Engine, case: Case) -> Answer:
        return engine.ask(asdict(case) | {"seconds": self._seconds})

    def _ask_peers(self, case: Case) -> dict[str, Answer]:
        case = case.with_fixed_shapes()
        if case not in self._peer_answers:
            self._peer_answers[case] = {peer.name: self._ask(peer, case) for peer in self._peers}
        return self._peer_answers[case]

    def _best_rate(self, probes: list[Case]) -> float | None:
        rates: list[float] = [
            (probe.fewest_bytes or probe.operations) / answer["median_us"]
            for probe in probes
            for answer in self._ask_peers(probe).values()
            if "median_us" in answer
        ]
        return max(rates, default=None)

    def _floor_us(self, case: Case) -> float | None:
        times = []
        if case.fewest_bytes:
            self.bytes_per_us = self._best_rate(workloads.bandwidth_probes(self._device))
            if self.bytes_per_us:
                times.append(case.fewest_bytes / self.bytes_per_us)
        if case.operations:
            rate = self._best_rate([workloads.rate_probe(self._device, case.dtype)])
            self.operations_per_us[case.dtype] = rate
            if rate:
                times.append(case.operations / rate)
        return max(times, default=None)

    def run(self, case: Case) -> Row:
        row = Row(case, floor_us=self._floor_us(case))
        answers = {"sinter": self._ask(self._sinter, case)} | self._ask_peers(case)
        row.kernels = answers["sinter"].get("kernels")
        reference = next((p.name for p in self._peers if "outputs" in answers[p.name]), None)
        for name, answer in answers.items():
            if "error" in answer:
                row.failures[name] = answer["error"]
            if "outputs" not in answer:
                continue
            if reference:
                error = relative_error(answer, answers[reference])
                if name == "sinter" and math.isfinite(error):
                    row.relative_error = error
                if error > TOLERANCES[case.dtype]:
                    row.failures[name] = f"differs from {TITLES[reference]} by {error:.1e}"
                    continue
            row.median_us[name] = answer["median_us"]
            row.first_result_s[name] = answer["first_result_s"]
        return row
