"""Single operations, small and large, on each of Sinter's roads. What each computes is written in
program/operations.cpp, peers/torch_operations.py and peers/numpy_peer.py."""

import math
import statistics
from dataclasses import dataclass, replace

from driver.engine import TITLES
from driver.goals import quotient
from driver.measure import Row
from driver.report import engines_in, error_of, figure, ratio, table
from driver.survey import Survey
from driver.workloads import Case, Input

WITH_NUMPY = {
    *("top_40", "sort", "median", "cumsum", "rfft_and_back", "mel_spectrogram", "cholesky"),
    *("solve", "inv", "qr", "rolls", "wave", "embedding_sgd", "scatter_add_rows", "histogram"),
}
# They are shown, but left out of the means.
FURTHER = {
    *("resize_u8", "resize_gradient", "avg_pool_gradient", "patches"),
    *("group_norm_channels_last", "group_norm_channels_last_gradient"),
}
# Engines round bytes at different points, and cuDNN may use Winograd's transform.
TOLERANCES = {"resize_u8": 2 / 255, "image_pipeline": 2 / 255, "bf16_product": 1e-2}
USUAL_TOLERANCE = 1e-3


@dataclass(frozen=True)
class OperationCase(Case):
    size: str = "large"

    def is_large(self) -> bool:
        return self.size == "large"

    def label(self) -> str:
        return f"{self.name} ({self.size})"


def real(*shape: int, free: tuple[int, ...] = (0,)) -> Input:
    """The axes in `free` are symbolic on that road."""
    return Input(shape, symbolic_axes=free, bits=24)


def places(count: int, below: int) -> Input:
    return Input((count,), 0.0, float(below), (0,), is_index=True, bits=24)


def inputs_of(is_large: bool, batch: int) -> dict[str, tuple[Input, ...]]:
    """`batch` multiplies the large ones that are bound by memory."""

    def pick(small: int, large: int) -> int:
        return large if is_large else small

    def matrix(side: int) -> Input:
        return replace(real(side, side, free=(0, 1)), diagonal=4 * math.sqrt(side))

    def fixed(*shape: int) -> Input:
        return real(*shape, free=())

    many = pick(1, batch)
    side = pick(48, 600)
    grid = real(pick(24, 192), pick(40, 320), free=(0, 1))
    maps = real(pick(1, 4 * batch), pick(8, 48), pick(30, 112), pick(34, 120), free=(0, 2, 3))
    last = real(pick(1, 2 * batch), pick(14, 96), pick(18, 104), 128, free=(0, 1, 2))
    frames = Input((many, pick(120, 1080), pick(160, 1920), 3), 0.0, 256.0, (1, 2), dtype="u8")
    points = Input((*maps.shape[:1], *maps.shape[2:], 2), -1.0, 2.0, (0, 1, 2), bits=24)
    rows = pick(300, 20000 * batch)
    depth = pick(96, 1024 if batch == 1 else 4096)
    return {
        "top_40": (real(pick(1, 48 * batch), 32000),),
        "sort": (real(pick(4, 24 * batch), pick(900, 50000), free=(0, 1)),),
        "median": (real(pick(4, 200 * batch), pick(901, 10001), free=(0, 1)),),
        "cumsum": (real(pick(5000, 5_000_000 * batch)),),
        "rfft_and_back": (real(pick(2, 400 * batch), pick(1000, 4096)),),
        "mel_spectrogram": (
            real(many, pick(8000, 480_000), free=(1,)),
            Input((80, 201), 0.0, 1.0),
        ),
        "cholesky": (matrix(pick(48, 810)),),
        "solve": (matrix(side), real(side, 8)),
        "inv": (matrix(side),),
        "qr": (real(pick(60, 700), pick(40, 500), free=(0, 1)),),
        "rolls": (real(pick(60, 1500 * batch), pick(100, 2000), free=(0, 1)),),
        "wave": (grid,),
        "wave_gradient": (grid,),
        "embedding_sgd": (places(256, pick(5000, 1_000_000)), fixed(pick(5000, 1_000_000), 64)),
        "scatter_add_rows": (
            fixed(pick(50, 5000), 128),
            places(rows, pick(50, 5000)),
            real(rows, 128),
        ),
        "histogram": (fixed(256), places(pick(4000, 2_000_000 * batch), 256)),
        "resize": (maps,),
        "grid_sample": (maps, points),
        "max_pool_gradient": (maps,),
        "image_pipeline": (frames,),
        "conv3d": (real(many, 16, pick(4, 16), pick(8, 32), pick(8, 32)), fixed(32, 16, 3, 3, 3)),
        "conv_transpose": (real(many, 64, pick(8, 64), pick(8, 64)), fixed(64, 32, 4, 4)),
        "bf16_product": (real(depth, depth), fixed(depth, depth)),
        "resize_u8": (frames,),
        "resize_gradient": (maps,),
        "avg_pool_gradient": (maps,),
        "patches": (real(pick(1, 16 * batch), 3, 224, 224),),
        "group_norm_channels_last": (last,),
        "group_norm_channels_last_gradient": (last,),
    }


def all_cases(device: str) -> list[OperationCase]:
    def case(name: str, inputs: tuple[Input, ...], size: str) -> OperationCase:
        return OperationCase(
            name,
            inputs,
            dtype="bf16" if name == "bf16_product" else "f32",
            in_mean=name not in FURTHER,
            peers=("eager", "numpy") if name in WITH_NUMPY and device == "cpu" else ("eager",),
            tolerance=TOLERANCES.get(name, USUAL_TOLERANCE),
            size=size,
        )

    return [
        case(name, inputs, size)
        for size in ("large", "small")
        for name, inputs in inputs_of(size == "large", 1 if device == "cpu" else 8).items()
    ]


def on_each_road(case: Case) -> dict[str, Case]:
    return {
        "sinter": case.plain(),
        "lazy": replace(case.plain(), variant="lazy"),
        "symbolic": replace(case, variant="symbolic"),
    }


def ratios_of(row: Row) -> dict[str, float | None]:
    times = row.median_us
    ours = times.get("sinter")
    return {
        "PyTorch ÷ Sinter": quotient(times.get("eager"), ours),
        "Best peer ÷ Sinter": row.speedup(),
        "Lazy ÷ compiled": quotient(times.get("lazy"), ours),
        "Symbolic ÷ compiled": quotient(times.get("symbolic"), ours),
    }


def table_of(size: str, rows: list[Row]) -> str:
    engines = engines_in(rows, lambda row: row.median_us | row.failures)
    lines = [
        [row.case.name + ("" if row.case.in_mean else " †")]
        + [
            "failed" if name in row.failures else figure(row.median_us.get(name))
            for name in engines
        ]
        + [*map(ratio, ratios_of(row).values()), error_of(row)]
        for row in rows
    ]
    means = []
    for title in ratios_of(rows[0]):
        known = [value for row in rows if row.case.in_mean and (value := ratios_of(row)[title])]
        means.append(ratio(statistics.geometric_mean(known) if known else None))
    lines.append(["geometric mean, without †", *[""] * len(engines), *means, ""])
    titles = [f"{size.title()}, µs a call", *(TITLES[name] for name in engines)]
    return table([*titles, *ratios_of(rows[0]), "Error"], lines)


def run(survey: Survey) -> list[str]:
    cases = survey.chosen(all_cases(survey.options.device))
    by_size: dict[str, list[Row]] = {}
    with survey.start(0.09, 3, profiles=False) as processes:
        processes.fill_cache([road for case in cases for road in on_each_road(case).values()])
        for case in cases:
            peers = dict.fromkeys(survey.peers_among(case.peers), case.plain())
            row = survey.add(case, processes.ask(on_each_road(case) | peers))
            by_size.setdefault(case.size, []).append(row)
            print(f"{case.label()}: ratio {ratio(row.speedup())}", flush=True)
    return [table_of(size, rows) for size, rows in by_size.items()]
