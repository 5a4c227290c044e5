"""Compares Sinter with ONNX Runtime on seeded random graphs, at fixed and at symbolic sizes."""

import argparse
import collections
import contextlib
import itertools
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import layer_recipes
import microsoft_recipes
import ml_recipes
import numpy as np
import onnx
import tensor_recipes
from builder import RUNTIME_ERRORS, Builder, session_for

RECIPES: dict[str, list[Callable[[Builder], None]]] = {
    "ai.onnx": [*tensor_recipes.RECIPES, *layer_recipes.RECIPES],
    "ai.onnx.ml": ml_recipes.RECIPES,
    "com.microsoft": microsoft_recipes.RECIPES,
}

# All that Sinter may refuse, and only without sight of the inputs. docs/onnx.md has each.
LIMITS = {
    "a symbol decides the rank": r"call: Squeeze .*its rank would change",
    "a position is among nothing": r"call: Hardmax.*expected at least one element",
    "a symbolic 0 changes a shape's meaning": r"call: Reshape .*(if that were 0|its -1 if)",
}
# The same, for all ways to import.
OTHER_LIMITS = {
    "RoiAlign's mode max has no ratio": r"import: .*the mode max needs a sampling_ratio",
    "SAME is disputed": r"(import|call): .*under SAME .*the specification disagree",
    "integers are interpolated": r"import: .*cannot interpolate .*round differently",
}


@dataclass
class Case:
    builder: Builder
    model: Any
    # By trial and name.
    inputs: dict[int, dict[str, Any]]
    expected: dict[int, dict[str, Any]]


def case_for(seed: int, recipes: list[Callable[[Builder], None]]) -> Case:
    """ONNX Runtime may refuse a graph whose nodes it ran one by one. Then another is drawn."""
    for attempt in itertools.count():
        builder = Builder(seed + (attempt << 32))
        for _ in range(builder.between(1, 4)):
            any(builder.attempt(builder.pick(*recipes)) for _ in range(20))
        if not builder.nodes:
            continue
        model = builder.finish()
        names = [each.name for each in model.graph.output]
        inputs = {t: {v.name: v.arrays[t] for v in builder.inputs} for t in sorted(builder.trials)}
        with contextlib.suppress(*RUNTIME_ERRORS):
            session = session_for(model)
            rows = {trial: session.run(names, arrays) for trial, arrays in inputs.items()}
            break
    expected = {trial: dict(zip(names, row, strict=True)) for trial, row in rows.items()}
    return Case(builder, model, inputs, expected)


def difference(got: Any, expected: Any, steps: int = 0) -> str | None:
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"is {got.dtype}{got.shape}, not {expected.dtype}{expected.shape}"
    allowed = 1e-4 * np.abs(expected).max(initial=1) if expected.dtype.kind == "f" else steps
    wrong = np.argwhere(~np.atleast_1d(np.abs(got * 1.0 - expected * 1.0) <= allowed))
    if len(wrong) == 0:
        return None
    at = tuple(map(int, wrong[0]))
    return f"has {np.atleast_1d(got)[at]} at {at}, not {np.atleast_1d(expected)[at]}"


class Sinter:
    def __init__(self, program: Path, folder: Path) -> None:
        self.folder = folder
        self.process = subprocess.Popen(
            [program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, device: str, way: str, trial: int) -> str:
        assert self.process.stdin is not None and self.process.stdout is not None
        files = [self.folder / name for name in ("model.onnx", f"in{trial}.npz", "out.npz")]
        print(*(f'"{word}"' for word in (device, way, *files)), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"Sinter ended with the status {self.process.wait()}")
        return answer.strip()

    def verdict(self, answer: str, way: str, case: Case, trial: int) -> str:
        """Either "agreed", or "refused: " and a known limit, or what is wrong."""
        if answer != "ok":
            limits = OTHER_LIMITS | (LIMITS if way != "fixed" else {})
            known = [name for name, pattern in limits.items() if re.match(pattern, answer)]
            return f"refused: {known[0]}" if known else answer
        with np.load(self.folder / "out.npz") as got:
            for name, array in case.expected[trial].items():
                if found := difference(got[name], array, name in case.builder.within_a_step):
                    return f"{name} {found}"
        return "agreed"

    def check(self, case: Case, device: str) -> Iterator[tuple[str, int, str]]:
        """Gives the way, the trial and the verdict of each run."""
        builder, expected = case.builder, case.expected
        onnx.save(case.model, self.folder / "model.onnx")
        for trial, arrays in case.inputs.items():
            np.savez(self.folder / f"in{trial}.npz", **arrays)
        # Each fixed size is compiled anew, so a compiling device gets one.
        for trial in expected if device == "reference" else [builder.pick(*expected)]:
            answer = self.ask(device, "fixed", trial)
            yield "fixed", trial, self.verdict(answer, "fixed", case, trial)
        for trial in expected:
            way = builder.pick("symbolic", "symbolic", "stored") if trial == 0 else "again"
            answer = self.ask(device, way, trial)
            yield "symbolic", trial, self.verdict(answer, way, case, trial)
            if answer.startswith("import"):
                return


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="build/tests/onnx_requests")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--device", default="cpu", help="for one graph in EVERY; cpu if not given")
    parser.add_argument("--every", type=int, default=10, help="the others run on the reference")
    parser.add_argument("--domain", choices=RECIPES, default="ai.onnx", help="of the operators")
    parser.add_argument("--only", nargs="+", metavar="RECIPE", help="such as resize or pool")
    parser.add_argument("--show", action="store_true", help="print each graph that fails")
    options = parser.parse_args()
    recipes = [r for r in RECIPES[options.domain] if not options.only or r.__name__ in options.only]
    counts: collections.Counter[str] = collections.Counter()
    operators: set[str] = set()
    with tempfile.TemporaryDirectory() as folder:
        sinter = Sinter(options.program, Path(folder))
        for seed in range(options.first, options.first + options.count):
            case = case_for(seed, recipes)
            ops = [node.op_type for node in case.model.graph.node]
            device = options.device if seed % options.every == 0 else "reference"
            counts[f"graphs on {device}"] += 1
            operators |= set(ops)
            for way, trial, verdict in sinter.check(case, device):
                shapes = [array.shape for array in case.inputs[trial].values()]
                if verdict != "agreed" and not verdict.startswith("refused"):
                    print(
                        f"seed {seed} ({' '.join(ops)}), {way} on {device} at {shapes}: {verdict}"
                    )
                    if options.show:
                        print(onnx.printer.to_text(case.model))
                    counts["FAILED graphs"] += 1
                    break
                counts[f"{way} runs {verdict}"] += 1
                if verdict == "agreed" and any(0 in shape for shape in shapes):
                    counts[f"{way} runs agreed, with an empty input"] += 1
        sinter.process.communicate()
    for what, count in sorted(counts.items()):
        print(f"{count:7} {what}")
    print(f"{len(operators):7} operators")
    return int(counts["FAILED graphs"] > 0)


if __name__ == "__main__":
    sys.exit(main())
