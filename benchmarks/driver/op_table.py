"""Times each row of tests/frontend/op_table against its floor, and beside PyTorch if
peers/torch_rows.py has it.

A row has one free extent, which is chosen to give the wanted number of elements. Its operands may
lie as it says, or transposed, or with a further axis over which it is mapped, at any place.
"""

import bisect
import math
import operator
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

from driver.engine import Answer
from driver.measure import Row
from driver.report import error_of, figure, ratio, table
from driver.survey import Survey, kernel_us
from driver.workloads import Case, Input

LAYOUTS = ("plain", "transposed", "mapped")
# A row that takes more than so many times its floor, and is behind its peer, is a cliff.
MOST_OVER_FLOOR = 3
# The lowest value and the span, for floats and for integers.
FILLS = {
    "any": ((-2.0, 4.0), (0.0, 16.0)),
    "positive": ((0.25, 4.0), (1.0, 4.0)),
    "near_one": ((1 - 2**-11, 2**-10), (1.0, 1.0)),
    "small": ((-2.0, 4.0), (0.0, 8.0)),
}
DIM_FUNCTIONS = {"__builtins__": {"floordiv": operator.floordiv, "min": min, "max": max}}


@dataclass(frozen=True)
class RowCase(Case):
    is_backward: bool = False
    # Where the mapped axis is in each operand that has as many, and in the result.
    mapped_axis: int = 0
    result_axis: int = 0

    def label(self) -> str:
        layout = f"mapped {self.mapped_axis}" if self.variant == "mapped" else self.variant
        return f"{self.name} ({layout}, {'backward' if self.is_backward else 'forward'})"


def extent_at(text: str, n: int) -> int:
    return int(eval(text, DIM_FUNCTIONS, {"n": n}))


def is_real(spec: Answer) -> bool:
    return "f" in spec["dtype"]


def input_for(spec: Answer, n: int) -> Input:
    fill = spec.get("fill", "any")
    if spec["dtype"] == "bool":
        low, span = 0.0, 2.0
    elif fill == "index":
        low, span = 0.0, float(min(extent_at(spec["limit"], n), 2**24))
    else:
        low, span = FILLS[fill][0 if is_real(spec) else 1]
    shape = tuple(extent_at(text, n) for text in spec["shape"])
    return Input(shape, low, span, dtype=spec["dtype"], bits=24)


def cases_of(row: Answer, layout: str, elements: int, seed: int) -> Iterator[RowCase]:
    chance = random.Random(f"{seed} {row['name']} {layout}")
    specs = [*row["inputs"], row["output"]]
    lanes = chance.choice((3, 8, 24, 64, 100, 256)) if layout == "mapped" else 1
    wanted = elements * chance.uniform(1, 2) / lanes

    def largest(n: int) -> int:
        return max(math.prod(input_for(spec, n).shape) for spec in specs)

    n = bisect.bisect_left(range(1, 2 * elements), wanted, key=largest) + 1
    n += chance.choice((0, -n % 64))
    *inputs, cotangent = (input_for(spec, n) for spec in specs)
    axis = chance.randint(0, max(len(item.shape) for item in inputs)) if layout == "mapped" else 0

    def mapped(item: Input) -> Input:
        return replace(item, shape=(*item.shape[:axis], lanes, *item.shape[axis:]))

    result_axis = min(axis, len(cotangent.shape))
    if layout == "mapped":
        inputs, cotangent = [mapped(item) for item in inputs], mapped(cotangent)
    elif layout == "transposed":
        inputs = [replace(item, shape=item.shape[::-1]) for item in inputs]
    case = RowCase(
        row["name"],
        tuple(inputs),
        layout,
        tolerance=2e-3,
        mapped_axis=axis,
        result_axis=result_axis,
    )
    yield case
    if row["has_derivative"] and is_real(row["output"]) and any(map(is_real, row["inputs"])):
        yield replace(case, inputs=(*inputs, cotangent), is_backward=True)


def layouts_for(row: Answer, survey: Survey) -> list[str]:
    has_matrix = any(len(spec["shape"]) > 1 for spec in row["inputs"])
    if survey.options.layouts:
        return [name for name in survey.options.layouts if has_matrix or name != "transposed"]
    # Vectors lie alike in any layout.
    others = ["transposed", "mapped", "mapped"] if has_matrix else []
    chance = random.Random(f"{survey.options.seed} {row['name']}")
    return ["plain", *chance.sample(others, min(len(others), 1))]


def over_floor(row: Row) -> float:
    return kernel_us(row.kernel_times) / row.floor_us if row.floor_us else 0.0


def is_cliff(row: Row) -> bool:
    return over_floor(row) > MOST_OVER_FLOOR and (row.speedup() or 0) < 1


def line_of(row: Row) -> list[str]:
    slowest = row.kernel_times[0]
    shapes = " ".join("×".join(map(str, item.shape)) or "1" for item in row.case.inputs[:2])
    return [
        *(row.case.label(), shapes, f"{slowest['name']}: {slowest['schedule']}", str(row.kernels)),
        *(figure(kernel_us(row.kernel_times)), figure(row.floor_us), ratio(over_floor(row))),
        *(ratio(row.speedup()), error_of(row)),
    ]


def run(survey: Survey) -> list[str]:
    options = survey.options
    elements = options.elements or (2**20 if options.device == "cpu" else 2**23)
    floors = survey.floors()
    with survey.start(0.005, 1, profiles=True, program="op_table") as processes:
        peers = {name: processes.engine(name) for name in survey.peers_among(["eager"])}
        listing = processes.engine("sinter").ask({})
        if "error" in listing:
            sys.exit(f"The op table cannot be listed: {listing['error']}")
        cases = survey.chosen(
            case
            for row in listing["rows"]
            for layout in layouts_for(row, survey)
            for case in cases_of(row, layout, elements, options.seed)
        )
        processes.fill_cache(cases)
        names = {"names": [case.name for case in cases]}
        known = {name: engine.ask(names).get("known", []) for name, engine in peers.items()}
        for case in cases:
            engines = ["sinter", *(name for name in peers if case.name in known[name])]
            answers = processes.ask(dict.fromkeys(engines, case))
            row = survey.add(case, answers)
            if kernels := row.kernel_times:
                # A slice needs only some of its operand.
                size = min(
                    answers["sinter"]["bytes"], sum(k["bytes"] * k["launches"] for k in kernels)
                )
                row.floor_us = floors.us(
                    size, sum(k["operations"] * k["launches"] for k in kernels)
                )
            print(f"{case.label()}: {ratio(over_floor(row))} times its floor", flush=True)
    cliffs = sorted(filter(is_cliff, survey.rows), key=over_floor, reverse=True)
    titles = ["Row", "Operands", "Slowest kernel", "Kernels", "µs", "Floor", "÷ floor"]
    return [
        floors.describe(),
        f"{len(cliffs)} of {len(cases)} cases take more than {MOST_OVER_FLOOR} times their floor, "
        "and are behind their peer or have none.",
        table([*titles, "Peer ÷ Sinter", "Error"], [line_of(r) for r in cliffs[: options.rows]], 3),
    ]
