"""The Markdown table, and the same as JSON."""

import statistics
from dataclasses import asdict
from typing import Any

from driver.engine import TITLES
from driver.measure import Bench, Row


def table_line(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def table_head(engines: list[str]) -> str:
    figures = [f"{TITLES[name]} µs" for name in engines]
    figures += ["Floor µs", "Best peer ÷ Sinter", "Sinter ÷ floor", "Kernels", "Error"]
    titles = table_line(["Workload", "Variant", "Shape", *figures])
    return titles + "\n" + table_line(["---"] * 3 + ["---:"] * len(figures))


def microseconds(time: float | None) -> str:
    return "–" if time is None else f"{time:,.0f}" if time >= 100 else f"{time:.1f}"


def ratio(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}×"


def table_row(row: Row, engines: list[str]) -> str:
    case = row.case
    ours = row.median_us.get("sinter")
    shape = f"{case.dtype} " if case.is_model else ""
    shape += "×".join(map(str, case.inputs[0].shape))
    times = ["failed" if e in row.failures else microseconds(row.median_us.get(e)) for e in engines]
    return table_line(
        [case.name, case.variant, shape, *times]
        + [
            microseconds(row.floor_us),
            ratio(row.speedup()),
            ratio(ours / row.floor_us if ours and row.floor_us else None),
            str(row.kernels or "–"),
            "unchecked" if row.relative_error is None else f"{row.relative_error:.0e}",
        ]
    )


def geometric_means(rows: list[Row]) -> dict[str, dict[str, float]]:
    means = {}
    for variant in dict.fromkeys(row.case.variant for row in rows):
        wanted = [row.speedup() for row in rows if row.case.variant == variant and row.case.in_mean]
        if found := [speedup for speedup in wanted if speedup is not None]:
            mean = statistics.geometric_mean(found)
            means[variant] = {"speedup": mean, "kernels": len(found), "of": len(wanted)}
    return means


def summary(rows: list[Row], bench: Bench) -> str:
    lines = [
        f"- Geometric mean of best peer ÷ Sinter, {variant}, tiny_chain aside: "
        f"{ratio(mean['speedup'])} ({mean['kernels']} of {mean['of']} kernels)"
        for variant, mean in geometric_means(rows).items()
    ]
    if bench.bytes_per_us:
        lines.append(f"- Best bandwidth of any peer: {bench.bytes_per_us / 1e3:,.1f} GB/s")
    for dtype, rate in bench.operations_per_us.items():
        if rate:
            lines.append(f"- Best {dtype} matmul of any peer: {rate / 1e3:,.0f} GFLOP/s")
    return "\n".join(lines)


def as_json(rows: list[Row], bench: Bench, setting: dict[str, Any]) -> dict[str, Any]:
    return {
        "version": 1,
        **setting,
        "bytes_per_us": bench.bytes_per_us,
        "operations_per_us": bench.operations_per_us,
        "geometric_means": geometric_means(rows),
        "rows": [asdict(row) | {"speedup": row.speedup()} for row in rows],
    }
