"""Decides which process answers a case, and with what in its cache."""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from driver.engine import PEER_MODULES, TITLES, Answer, Engine, Launcher
from driver.files import Files, read_through
from driver.workloads import QUANTIZED_BITS, Case

# These starts are short, and compared with each other, so each is the median of several.
EXTRA_STARTS = {"sinter": 2, "onnxruntime": 2}
# So that a round has several calls of most models.
MODEL_SECONDS_FACTOR = 5

Loaded = dict[str, tuple[Engine, Answer]]


@dataclass(frozen=True)
class Method:
    seconds: float
    # Whether to use the caches as they are.
    is_quick: bool
    profiles: bool
    tune_seconds: float | None
    # A shared machine's speed drifts within seconds, so the engines take turns at being timed.
    rounds: int = 7
    # Lets the threads of the last engine stop spinning.
    pause_seconds: float = 0.05


def without_start(answer: Answer) -> Answer:
    """For when nothing is known of what the cache held, nor so of the cost of filling it."""
    return {k: v for k, v in answer.items() if k not in ("first_result_s", "peak_bytes")}


class Processes:
    """Kernels share one process for each engine. Each model gets new ones."""

    def __init__(self, launcher: Launcher, files: Files, method: Method) -> None:
        self._launcher = launcher
        self._files = files
        self._method = method
        self._running: dict[str, Engine] = {}
        self.versions: dict[str, str] = {}

    def close(self) -> None:
        while self._running:
            self._running.popitem()[1].stop()

    def _request(self, engine: Engine, case: Case, first_only: bool) -> dict[str, Any]:
        return asdict(case) | {
            "folder": str(self._files.folder_for(case, engine.name)),
            "seconds": self._method.seconds,
            "first_only": first_only,
            "profile": self._method.profiles and engine.name == "sinter",
        }

    def _ask(self, engine: Engine, case: Case, first_only: bool = False) -> Answer:
        answer = engine.ask(self._request(engine, case, first_only))
        if engine.version and engine.name in TITLES:
            self.versions[engine.name] = engine.version
        return answer

    def _start(
        self, stack: ExitStack, name: str, cache: Path | None = None, winners: Path | None = None
    ) -> Engine:
        engine = self._launcher.start(name, cache, winners)
        stack.callback(engine.stop)
        return engine

    def _first_result(self, name: str, case: Case, cache: Path) -> Answer:
        with ExitStack() as stack:
            return self._ask(self._start(stack, name, cache), case, first_only=True)

    def _load_model(self, stack: ExitStack, name: str, case: Case) -> tuple[Engine, Answer]:
        folder = self._files.folder_for(case, name)
        # Sinter quantizes as it loads, and llama.cpp beforehand, so their starts do not compare.
        if self._method.is_quick or case.variant in QUANTIZED_BITS:
            engine = self._start(stack, name)
            return engine, without_start(self._ask(engine, case))
        if case.files:
            read_through(folder)
        cache = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cold = None if name in PEER_MODULES else self._first_result(name, case, cache)
        starts = [self._first_result(name, case, cache) for _ in range(EXTRA_STARTS.get(name, 0))]
        engine = self._start(stack, name, cache)
        starts.append(self._ask(engine, case))
        if failure := next((a for a in [cold or {}, *starts] if "error" in a), None):
            return engine, failure
        first_result_s = statistics.median(start["first_result_s"] for start in starts)
        answer = starts[-1] | {"first_result_s": first_result_s}
        return engine, answer | {"cold_result_s": cold["first_result_s"]} if cold else answer

    def _load_tuned(self, stack: ExitStack, case: Case) -> tuple[Engine, Answer]:
        """One process tunes, and another is timed and checked as any is."""
        winners = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "tuning.json"
        tuner = self._start(stack, "tuned", winners=winners)
        budget = {"tune_seconds": self._method.tune_seconds}
        answer = tuner.ask(self._request(tuner, case, first_only=True) | budget)
        tuner.stop()
        if "error" in answer:
            return tuner, answer
        engine = self._start(stack, "tuned", winners=winners)
        return engine, without_start(answer | self._ask(engine, case))

    def _load(self, stack: ExitStack, name: str, case: Case) -> tuple[Engine, Answer]:
        if name == "tuned":
            return self._load_tuned(stack, case)
        if case.is_model:
            return self._load_model(stack, name, case)
        return self.engine(name), without_start(self._ask(self.engine(name), case))

    def engine(self, name: str) -> Engine:
        if name not in self._running:
            self._running[name] = self._launcher.start(name)
        return self._running[name]

    def fill_cache(self, cases: Sequence[Case]) -> None:
        """Has Sinter compile the cases, in a process for each thread."""
        pending = iter(cases)

        def work_through() -> None:
            with ExitStack() as stack:
                engine = self._start(stack, "sinter")
                for case in pending:
                    self._ask(engine, case, first_only=True)

        with ThreadPoolExecutor(self._launcher.threads) as pool:
            for worker in [pool.submit(work_through) for _ in cases[: self._launcher.threads]]:
                worker.result()

    def _time(self, loaded: Loaded, is_model: bool) -> dict[str, Answer]:
        times: dict[str, list[float]] = {name: [] for name in loaded}
        share = MODEL_SECONDS_FACTOR if is_model else 1
        seconds = share * self._method.seconds / self._method.rounds
        for _ in range(self._method.rounds):
            for name, (engine, answer) in loaded.items():
                if "error" in answer:
                    continue
                time.sleep(self._method.pause_seconds)
                answer.update(engine.ask({"time_seconds": seconds}))
                if "error" not in answer:
                    times[name].append(answer["median_us"])
                    answer["median_us"] = statistics.median(times[name])
        return {name: answer for name, (_, answer) in loaded.items()}

    def ask(self, cases: dict[str, Case]) -> dict[str, Answer]:
        """Gives each named engine its case. An answer has "median_us" or "error"."""
        with ExitStack() as stack:
            loaded = {name: self._load(stack, name, case) for name, case in cases.items()}
            return self._time(loaded, any(case.is_model for case in cases.values()))

    def ask_each(self, models: list[dict[str, Case]], at_once: int) -> Iterator[dict[str, Answer]]:
        """That many models are exported and compiled side by side, and then timed one at a time."""
        if at_once == 1:
            yield from map(self.ask, models)
            return
        distinct = {cases["sinter"].files: cases["sinter"] for cases in models}
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(lambda case: self._files.folder_for(case, "sinter"), distinct.values()))
        for first in range(0, len(models), at_once):
            with ExitStack() as stack:
                with ThreadPoolExecutor(at_once * len(TITLES)) as pool:
                    pending = [
                        {name: pool.submit(self._load, stack, name, c) for name, c in cases.items()}
                        for cases in models[first : first + at_once]
                    ]
                for engines in pending:
                    yield self._time({name: each.result() for name, each in engines.items()}, True)
