"""The results as Markdown tables, and as JSON."""

import statistics
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from driver import goals
from driver.engine import TITLES
from driver.measure import Bench, Row
from driver.workloads import SHAPE_VARIANTS


def table(titles: list[str], lines: list[list[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(titles) - text_columns)
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [titles, rule, *lines])


def figure(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def ratio(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


def engines_in(rows: list[Row], figures: Callable[[Row], dict[str, Any]]) -> list[str]:
    return [name for name in TITLES if any(name in figures(row) for row in rows)]


def error_of(row: Row) -> str:
    error = row.relative_errors.get("sinter")
    return "unchecked" if error is None else f"{error:.0e}"


def progress_line(row: Row) -> str:
    times = [f"{TITLES[name]} {figure(time)} µs" for name, time in row.median_us.items()]
    times += [f"{TITLES[name]} FAILED: {cause}" for name, cause in row.failures.items()]
    if "sinter" in row.median_us:
        times.append(f"ratio {ratio(row.speedup())}, {row.kernels} kernels, error {error_of(row)}")
    return f"{row.case.label()}: {'; '.join(times)}"


def times_table(title: str, rows: list[Row], unit_us: float) -> str:
    engines = engines_in(rows, lambda row: row.median_us | row.failures)

    def line(row: Row) -> list[str]:
        times = [
            "failed" if name in row.failures else figure(goals.quotient(time, unit_us))
            for name, time in ((name, row.median_us.get(name)) for name in engines)
        ]
        floor = figure(goals.quotient(row.floor_us, unit_us))
        kernels = str(row.kernels or "–")
        return [row.case.label(), *times, floor, ratio(row.speedup()), kernels, error_of(row)]

    titles = [title, *(TITLES[name] for name in engines), "Floor", "Ratio", "Kernels", "Error"]
    return table(titles, [line(row) for row in rows])


def shapes_table(reshaped: list[Row]) -> str:
    cells: dict[str, dict[str, str]] = {}
    for row in reshaped:
        cell = f"{ratio(goals.speed_beside_base(row))} ({ratio(row.speedup())})"
        cells.setdefault(row.case.name, {})[row.case.variant] = cell
    lines = [[name, *(got.get(v, "–") for v in SHAPE_VARIANTS)] for name, got in cells.items()]
    return table(["Speed per element ÷ base (best peer ÷ Sinter)", *SHAPE_VARIANTS], lines)


def starts_table(rows: list[Row]) -> str:
    engines = engines_in(rows, lambda row: row.first_result_s)
    titles = [TITLES[name] + (", warm" if name == "sinter" else "") for name in engines]
    lines = [
        [row.case.label(), figure(row.cold_result_s)]
        + [figure(row.first_result_s.get(name)) for name in engines]
        + [ratio(goals.cold_start(row)), ratio(goals.warm_start(row))]
        for row in rows
    ]
    ratios = ["torch.compile ÷ empty", "ONNX Runtime ÷ warm"]
    return table(["First result, s", "Sinter, empty cache", *titles, *ratios], lines)


def memory_table(rows: list[Row]) -> str:
    engines = engines_in(rows, lambda row: row.peak_bytes)

    def cell(row: Row, name: str) -> str:
        if name not in row.peak_bytes:
            return "–"
        return f"{row.peak_bytes[name] / 1e6:,.0f} ({row.idle_bytes[name] / 1e6:,.0f})"

    lines = [
        [row.case.label(), *(cell(row, name) for name in engines), ratio(goals.leanness(row))]
        for row in rows
    ]
    titles = [TITLES[name] for name in engines]
    return table(["Peak memory, MB (before loading)", *titles, "Ratio"], lines)


def device_memory_table(rows: list[Row]) -> str:
    engines = engines_in(rows, lambda row: row.device_bytes)
    lines = [
        [
            row.case.label(),
            *(figure(goals.quotient(row.device_bytes.get(name), 1e6)) for name in engines),
        ]
        for row in rows
    ]
    return table(
        ["GPU memory held for steady calls, MB", *(TITLES[name] for name in engines)], lines
    )


def goals_table(found: list[goals.Goal]) -> str:
    def verdict(goal: goals.Goal) -> str:
        measured = goal.measured()
        short = [f"{name} {value:.2f}" for name, value in measured.items() if value < goal.bar]
        if goal.value() >= goal.bar:
            text = "met"
        else:
            text = "short" if goal.is_of_mean else f"short: {', '.join(short)}"
        missing = [name for name in goal.ratios if name not in measured]
        return f"{text}; not measured: {', '.join(missing)}" if missing else text

    lines = [[goal.title, verdict(goal), f"{goal.bar:.3g}", ratio(goal.value())] for goal in found]
    return table(["Goal", "Result", "Bar", "Mean, or worst"], lines, text_columns=2)


def markdown(rows: list[Row], bench: Bench, setting: dict[str, Any]) -> str:
    versions = ", ".join(f"{TITLES[name]} {text}" for name, text in setting["engines"].items())
    head = f"{setting['hardware']}, {setting['threads']} threads. {versions}."
    if bench.bytes_per_us:
        head += f" Best bandwidth of any peer: {bench.bytes_per_us / 1e3:,.1f} GB/s."
    for dtype, rate in bench.operations_per_us.items():
        if rate:
            head += f" Best {dtype} matmul of any peer: {rate / 1e3:,.0f} GFLOP/s."
    parts = [head]
    reshaped = [row for row in rows if row.case.variant in SHAPE_VARIANTS]
    if kernels := [row for row in rows if not row.case.is_model and row not in reshaped]:
        parts.append(times_table("Kernel, µs a call", kernels, 1))
    if reshaped:
        parts.append(shapes_table(reshaped))
    if models := [row for row in rows if row.case.is_model]:
        parts.append(times_table("Model, ms a call", models, 1000))
    if started := [row for row in rows if row.peak_bytes]:
        parts += [starts_table(started), memory_table(started)]
    if on_gpu := [row for row in models if row.device_bytes]:
        parts.append(device_memory_table(on_gpu))
    if gains := {row.case.label(): gain for row in rows if (gain := row.gain_of_tuning())}:
        gains["geometric mean"] = statistics.geometric_mean(gains.values())
        lines = [[name, ratio(gain)] for name, gain in gains.items()]
        parts.append(table(["What tuning adds", "Untuned ÷ tuned"], lines))
    if found := goals.goals(rows, setting["device"]):
        parts.append(goals_table(found))
    return "\n\n".join(parts) + "\n"


def as_json(rows: list[Row], bench: Bench, setting: dict[str, Any]) -> dict[str, Any]:
    return {
        "version": 2,
        **setting,
        "bytes_per_us": bench.bytes_per_us,
        "operations_per_us": bench.operations_per_us,
        "goals": [
            asdict(goal) | {"value": goal.value()} for goal in goals.goals(rows, setting["device"])
        ],
        "rows": [asdict(row) | {"speedup": row.speedup()} for row in rows],
    }
