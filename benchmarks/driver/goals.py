"""Each figure that Sinter is held to, as a ratio that must reach a bar."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from driver.engine import PEER_MODULES
from driver.measure import Row
from driver.workloads import QUANTIZED_BITS, SHAPE_VARIANTS, TWO_PASS_KERNELS


@dataclass(frozen=True)
class Goal:
    title: str
    bar: float
    # By workload. A ratio is None where an engine that it needs failed or was left out.
    ratios: dict[str, float | None]
    # Whether the bar is for the geometric mean, or else for each.
    is_of_mean: bool = False

    def measured(self) -> dict[str, float]:
        return {name: ratio for name, ratio in self.ratios.items() if ratio is not None}

    def value(self) -> float:
        ratios = self.measured().values()
        return statistics.geometric_mean(ratios) if self.is_of_mean else min(ratios)


def quotient(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def speed_beside_base(row: Row) -> float | None:
    """Per element, so that shapes can be compared."""
    ratio = quotient(row.base_us_a_point, row.median_us.get("sinter"))
    return ratio and ratio * row.case.points


def cold_start(row: Row) -> float | None:
    return quotient(row.first_result_s.get("compile"), row.cold_result_s)


def warm_start(row: Row) -> float | None:
    return quotient(row.first_result_s.get("onnxruntime"), row.first_result_s.get("sinter"))


def leanness(row: Row) -> float | None:
    peers = [size for name, size in row.peak_bytes.items() if name in PEER_MODULES]
    return quotient(min(peers, default=None), row.peak_bytes.get("sinter"))


def of(chosen: list[Row], ratio: Callable[[Row], float | None]) -> dict[str, float | None]:
    return {row.case.label(): ratio(row) for row in chosen}


def beside(peer: str) -> Callable[[Row], float | None]:
    return lambda row: quotient(row.median_us.get(peer), row.median_us.get("sinter"))


def share_of_floor(row: Row) -> float | None:
    return quotient(row.floor_us, row.median_us.get("sinter"))


def gpu_goals(rows: list[Row]) -> list[Goal]:
    kernels = [row for row in rows if not row.case.is_model and row.case.variant == "base"]
    halves = [row for row in rows if row.case.variant == "bf16"]
    models = [row for row in rows if row.case.is_model and row.case.variant == "base"]
    streaming = [row for row in kernels if row.case.fewest_bytes and not row.case.operations]
    two_pass = [row for row in streaming if row.case.name in TWO_PASS_KERNELS]
    single_pass = [row for row in streaming if row not in two_pass]

    def named(name: str) -> list[Row]:
        return [row for row in kernels + models if row.case.name == name]

    def memory(row: Row) -> float | None:
        return quotient(row.device_bytes.get("compile"), row.device_bytes.get("sinter"))

    return [
        Goal("Single-pass kernels, f32: floor ÷ Sinter", 1 / 1.1, of(single_pass, share_of_floor)),
        Goal("Single-pass kernels, bf16: floor ÷ Sinter", 1 / 1.25, of(halves, share_of_floor)),
        Goal("Gradient kernels: floor ÷ Sinter", 1 / 1.6, of(two_pass, share_of_floor)),
        Goal("Each kernel: best peer ÷ Sinter", 1 / 1.05, of(kernels + halves, Row.speedup)),
        Goal(
            "Memory-bound kernels: geometric mean", 1.1, of(streaming, Row.speedup), is_of_mean=True
        ),
        Goal("tiny_chain: best peer ÷ Sinter", 5, of(named("tiny_chain"), Row.speedup)),
        Goal("Each model: torch.compile ÷ Sinter", 1, of(models, beside("compile"))),
        Goal("Each model's GPU memory: torch.compile ÷ Sinter", 1, of(models, memory)),
        Goal("Decoding: torch.compile ÷ Sinter", 1.3, of(named("gpt2_decode"), beside("compile"))),
        Goal("First result, empty cache: torch.compile ÷ Sinter", 3, of(models, cold_start)),
    ]


def cpu_goals(rows: list[Row]) -> list[Goal]:
    def named(name: str, *variants: str) -> list[Row]:
        return [row for row in rows if row.case.name == name and row.case.variant in variants]

    base = [row for row in rows if row.case.variant == "base"]
    kernels = [row for row in base if not row.case.is_model]
    models = [row for row in base if row.case.is_model]
    reshaped = [row for row in rows if row.case.variant in SHAPE_VARIANTS]
    return [
        Goal("Each kernel: best peer ÷ Sinter", 1, of(kernels, Row.speedup)),
        Goal(
            "Kernels, tiny_chain aside: geometric mean",
            1.5,
            of([row for row in kernels if row.case.in_mean], Row.speedup),
            is_of_mean=True,
        ),
        Goal(
            "Awkward and symbolic shapes: speed per element ÷ that at the base shape",
            0.85,
            of(reshaped, speed_beside_base),
        ),
        Goal("Each model: best peer ÷ Sinter", 1, of(models, Row.speedup)),
        Goal("Models: geometric mean", 1.2, of(models, Row.speedup), is_of_mean=True),
        Goal(
            "Decoding: bandwidth floor ÷ Sinter",
            0.85,
            of(named("gpt2_decode", "base"), share_of_floor),
        ),
        Goal(
            "Quantized decoding: llama.cpp ÷ Sinter",
            1,
            of(named("gpt2_decode", *QUANTIZED_BITS), beside("llama")),
        ),
        Goal(
            "tiny_chain, compiled: best peer ÷ Sinter",
            10,
            of(named("tiny_chain", "base"), Row.speedup),
        ),
        Goal(
            "tiny_chain, recorded each time: PyTorch ÷ Sinter",
            1,
            of(named("tiny_chain", "lazy"), beside("eager")),
        ),
        Goal("First result, empty cache: torch.compile ÷ Sinter", 4, of(models, cold_start)),
        Goal(
            "First result, warm cache: ONNX Runtime ÷ Sinter",
            1,
            of([row for row in models if "onnxruntime" in row.case.peers], warm_start),
        ),
        Goal("Peak memory: leanest peer ÷ Sinter", 1, of(models, leanness)),
    ]


def goals(rows: list[Row], device: str) -> list[Goal]:
    """Those for which anything was measured."""
    every = cpu_goals(rows) if device == "cpu" else gpu_goals(rows)
    return [goal for goal in every if goal.measured()]
