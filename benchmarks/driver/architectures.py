"""Whole networks of many kinds from ONNX files: inference, and steps of training."""

import os
import statistics
from dataclasses import dataclass, field, replace

from driver.catalogue import ARCHITECTURES
from driver.engine import PEER_MODULES, TITLES
from driver.goals import cold_start, quotient
from driver.measure import Row
from driver.report import engines_in, error_of, figure, progress_line, ratio, table
from driver.survey import Survey
from driver.workloads import Case, Input, indices

USES = ("inference", "training")
ROADS = ("symbolic", "library")
# It is the loss after two updates.
TRAINING_TOLERANCE = 2e-3
ROUNDED_TOLERANCE = 5e-2


@dataclass(frozen=True)
class NetworkCase(Case):
    use: str = "inference"
    dims: dict[str, int] = field(default_factory=dict)

    def label(self) -> str:
        return f"{self.name} ({self.group()})"

    def group(self) -> str:
        return f"{self.use}, batch {self.dims['batch']}"


def case_of(name: str, use: str, batch: int, device: str, dtype: str) -> NetworkCase:
    architecture, on_cpu = ARCHITECTURES[name], device == "cpu"
    shape = (
        batch,
        *(architecture.shape if on_cpu else architecture.gpu_shape or architecture.shape),
    )
    peers = ["eager", "compile"]
    tolerance = TRAINING_TOLERANCE if (use, dtype) == ("training", "f32") else None
    if on_cpu and use == "inference":
        peers += ["onnxruntime", "openvino"]
    if on_cpu and dtype == "bf16":
        # The file stays f32, and each engine is allowed to round the operands of its products.
        peers, dtype, tolerance = ["onnxruntime", "openvino"], "f32", ROUNDED_TOLERANCE
    return NetworkCase(
        name,
        (indices(*shape, below=16384) if architecture.takes_tokens else Input(shape),),
        dtype=dtype,
        is_model=True,
        files=f"{name}-{dtype}-{use if architecture.has_batch_norms else 'inference'}",
        peers=tuple(peers),
        tolerance=tolerance,
        use=use,
        dims={symbol: shape[axis] for axis, symbol in architecture.free_axes.items()},
    )


def all_cases(survey: Survey) -> list[NetworkCase]:
    options = survey.options

    def batches(name: str, use: str) -> list[int]:
        large = 16 if options.device == "cpu" else ARCHITECTURES[name].gpu_batch
        usual = [1, large] if use == "inference" else [4 if options.device == "cpu" else large]
        return options.batches or usual

    return [
        case_of(name, use, batch, options.device, options.model_dtype)
        for use in options.architectures or USES
        for name in ARCHITECTURES
        for batch in batches(name, use)
    ]


def engines_for(case: NetworkCase, survey: Survey) -> dict[str, Case]:
    roads = [r for r in survey.options.roads if r != "library" or case.use == "inference"]
    ours: dict[str, Case] = {road: replace(case, variant=road) for road in roads}
    return {"sinter": case} | ours | dict.fromkeys(survey.peers_among(case.peers), case)


def ratios_of(row: Row) -> dict[str, float | None]:
    held = row.device_bytes or row.peak_bytes
    leanest = min((size for name, size in held.items() if name in PEER_MODULES), default=None)
    fixed = row.median_us.get("sinter")
    return {
        "Best peer ÷ Sinter": row.speedup(),
        "Symbolic ÷ fixed": quotient(row.median_us.get("symbolic"), fixed),
        "From C ÷ process": quotient(row.median_us.get("library"), fixed),
        "Memory, leanest peer ÷ Sinter": quotient(leanest, held.get("sinter")),
        "First result, torch.compile ÷ Sinter": cold_start(row),
    }


def table_of(title: str, rows: list[Row]) -> str:
    engines = [e for e in engines_in(rows, lambda row: row.median_us) if e not in ROADS]
    known = {
        name: values
        for name in ratios_of(rows[0])
        if (values := [value for row in rows if (value := ratios_of(row)[name])])
    }
    lines = [
        [row.case.name]
        + [figure(quotient(row.median_us.get(name), 1e3)) for name in engines]
        + [*(ratio(ratios_of(row)[name]) for name in known), error_of(row)]
        for row in rows
    ]
    means = [ratio(statistics.geometric_mean(values)) for values in known.values()]
    lines.append(["geometric mean", *[""] * len(engines), *means, ""])
    return table([f"{title}: ms a call", *(TITLES[e] for e in engines), *known, "Error"], lines)


def run(survey: Survey) -> list[str]:
    options = survey.options
    if (options.device, options.model_dtype) == ("cpu", "bf16"):
        # Every engine inherits it, and the peer that has such a setting reads it too.
        os.environ["SINTER_BF16_PRODUCTS"] = "1"
    cases = survey.chosen(all_cases(survey))
    is_quick = options.quick or options.profile or options.at_once > 1
    groups: dict[str, list[Row]] = {}
    seconds = 0.15 if options.device == "cpu" else 0.03
    with survey.start(seconds, 3, options.profile, is_quick=is_quick) as processes:
        engines = [engines_for(case, survey) for case in cases]
        for case, answers in zip(cases, processes.ask_each(engines, options.at_once), strict=True):
            row = survey.add(case, answers)
            print(progress_line(row), row.profile, sep="\n" * bool(row.profile), flush=True)
            is_usual_on_gpu = options.device != "cpu" and case.dims["batch"] > 1
            groups.setdefault(case.use if is_usual_on_gpu else case.group(), []).append(row)
    return [table_of(title.capitalize(), rows) for title, rows in groups.items()]
