"""Runs one case on every engine in turn, compares the results, and works out the floor."""

import math
from dataclasses import dataclass, field

from driver import workloads
from driver.engine import PEER_MODULES, Answer
from driver.files import Files
from driver.processes import Processes
from driver.workloads import Case

# The largest difference allowed in an output, over its largest value. Twelve blocks that each
# round to eight bits drift apart by some hundredths.
TOLERANCES = {"f32": 1e-4, "bf16": 5e-2}
# Quantized models are compared with the whole one. Unrelated logits would differ by more than 1.
QUANTIZED_TOLERANCES = {"int8": 5e-2, "int4": 0.4}
# Even in f32, it keeps its cache and its table of GELU in f16.
LLAMA_TOLERANCE = 5e-3
# A vocoder turns a rounding error into a shift of phase.
SPEECH_TOLERANCE = 1e-3
# A second process of Sinter's.
BASE = "base"


@dataclass
class Row:
    case: Case
    # Only of engines that ran, and agreed with the reference.
    median_us: dict[str, float] = field(default_factory=dict)
    # These are of models. Sinter has a warm cache, and torch.compile an empty one.
    first_result_s: dict[str, float] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)
    idle_bytes: dict[str, int] = field(default_factory=dict)
    # What its allocator holds on the GPU, once what only loading needed has been given back.
    device_bytes: dict[str, int] = field(default_factory=dict)
    # Sinter's first result with an empty cache.
    cold_result_s: float | None = None
    # Against the first peer that ran.
    relative_errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    floor_us: float | None = None
    # For a case of another shape: Sinter's time at the base shape, in the same rounds.
    base_us_a_point: float | None = None
    # That Sinter launches in one call.
    kernels: int | None = None
    profile: str = ""
    kernel_times: list[Answer] = field(default_factory=list)

    def gain_of_tuning(self) -> float | None:
        if not {"sinter", "tuned"} <= self.median_us.keys():
            return None
        return self.median_us["sinter"] / self.median_us["tuned"]

    def speedup(self) -> float | None:
        peers = [time for name, time in self.median_us.items() if name in PEER_MODULES]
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
        difference = max((abs(a - b) for a, b in zip(got, wanted, strict=True)), default=0.0)
        worst = max(worst, difference / (max(map(abs, wanted), default=0.0) or 1.0))
    return worst


def tolerance(case: Case, engine: str) -> float:
    if case.tolerance is not None:
        return case.tolerance
    if case.name == "piper":
        return SPEECH_TOLERANCE
    whole = LLAMA_TOLERANCE if engine == "llama" else TOLERANCES[case.dtype]
    return QUANTIZED_TOLERANCES.get(case.variant, whole)


def record(row: Row, answers: dict[str, Answer], reference: Answer | None) -> None:
    for name, answer in answers.items():
        if "error" in answer:
            row.failures[name] = answer["error"]
            continue
        if name == "sinter":
            row.kernels = answer["kernels"]
            row.kernel_times = answer.get("kernel_times", [])
        row.profile += answer.get("profile", "")
        if reference:
            error = relative_error(answer, reference)
            if error > tolerance(row.case, name):
                row.failures[name] = f"differs from the reference by {error:.1e}"
                continue
            row.relative_errors[name] = error
        row.median_us[name] = answer["median_us"]
        if "device_bytes" in answer:
            row.device_bytes[name] = answer["device_bytes"]
        if "peak_bytes" in answer:
            row.first_result_s[name] = answer["first_result_s"]
            row.peak_bytes[name] = answer["peak_bytes"]
            row.idle_bytes[name] = answer["idle_bytes"]
        row.cold_result_s = answer.get("cold_result_s", row.cold_result_s)


class Bench:
    def __init__(self, processes: Processes, files: Files, engines: list[str], device: str) -> None:
        self._processes = processes
        self._files = files
        self._engines = engines
        self._device = device
        self._probe_answers: dict[Case, dict[str, Answer]] = {}
        self.bytes_per_us: float | None = None
        self.operations_per_us: dict[str, float | None] = {}

    def _ask_with_peers(self, case: Case, ours: list[str]) -> dict[str, Answer]:
        plain = case if case.variant in workloads.QUANTIZED_BITS else case.plain()
        peers = {name: plain for name in case.peers if name in self._engines}
        cases = dict.fromkeys(ours, case) | peers
        if case.variant in workloads.SHAPE_VARIANTS:
            cases[BASE] = workloads.base_of(case, self._device)
        return self._processes.ask(cases)

    def _best_rate(self, probes: list[Case]) -> float | None:
        for probe in probes:
            if probe not in self._probe_answers:
                self._probe_answers[probe] = self._ask_with_peers(probe, [])
        rates: list[float] = [
            (probe.fewest_bytes or probe.operations) / answer["median_us"]
            for probe in probes
            for answer in self._probe_answers[probe].values()
            if "error" not in answer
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

    def _reference(self, case: Case, answers: dict[str, Answer]) -> Answer | None:
        """The outputs of the first peer that computes in full precision, or else of the last run
        that had one."""
        for name, answer in answers.items():
            if name in PEER_MODULES and name != "llama" and "outputs" in answer:
                self._files.keep_reference(case, answer)
                return answer
        return self._files.reference(case)

    def run(self, case: Case) -> Row:
        row = Row(case, floor_us=self._floor_us(case))
        ours = [name for name in self._engines if name not in PEER_MODULES]
        answers = self._ask_with_peers(case, ours)
        if "error" not in (base := answers.pop(BASE, {"error": ""})):
            row.base_us_a_point = base["median_us"] / workloads.base_of(case, self._device).points
        record(row, answers, self._reference(case, answers))
        return row
