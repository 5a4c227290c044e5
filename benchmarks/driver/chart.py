"""Sinter's speed over the best peer's, as an SVG bar chart on a logarithmic axis."""

import math
from html import escape

from driver import goals
from driver.engine import PEER_MODULES, TITLES
from driver.measure import Row
from driver.workloads import SHAPE_VARIANTS

WIDTH, LEFT, RIGHT, TOP, LINE = 760, 170, 590, 64, 22
FASTER, SLOWER, INK, FAINT = "#2a7ab0", "#d1603d", "#222", "#777"


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = INK) -> str:
    return (
        f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'
    )


def chart(rows: list[Row], caption: str) -> str | None:
    """None if no row has both Sinter and a peer."""
    bars = [
        (row, speedup)
        for row in rows
        if row.case.variant not in (*SHAPE_VARIANTS, "attention") and (speedup := row.speedup())
    ]
    if not bars:
        return None
    powers = [math.log2(speedup) for _, speedup in bars]
    lowest, highest = min(-1, math.floor(min(powers))), max(1, math.ceil(max(powers)))

    def x_of(power: float) -> float:
        return LEFT + (RIGHT - LEFT) * (power - lowest) / (highest - lowest)

    bottom = TOP + LINE * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 24, "Sinter's speed ÷ the best peer's: to the right of 1×, Sinter is faster"),
        text(12, 44, caption, colour=FAINT),
    ]
    for tick in range(lowest, highest + 1):
        colour = INK if tick == 0 else "#ddd"
        parts.append(f'<path d="M{x_of(tick):.0f} {TOP}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x_of(tick), bottom + 18, f"{2.0**tick:g}×", "middle", FAINT))
    for index, ((row, speedup), power) in enumerate(zip(bars, powers, strict=True)):
        y = TOP + LINE * index
        begin, end = sorted([x_of(0), x_of(power)])
        best = min((n for n in row.median_us if n in PEER_MODULES), key=row.median_us.__getitem__)
        parts += [
            text(LEFT - 10, y + 16, row.case.label(), "end"),
            f'<rect x="{begin:.0f}" y="{y + 4}" width="{max(end - begin, 1):.0f}" height="15" '
            f'fill="{FASTER if speedup >= 1 else SLOWER}"/>',
            text(RIGHT + 56, y + 16, f"{speedup:.2f}×", "end"),
            text(RIGHT + 66, y + 16, TITLES[best], colour=FAINT),
        ]
    return "\n".join([*parts, "</svg>"]) + "\n"
