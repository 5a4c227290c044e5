"""Checks what the run of watching_test.cpp shows on terminals, and what TensorBoard reads of it.

usage: watch_run.py COMMAND...
"""

import contextlib
import json
import math
import re
import sys
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from terminal import BRAILLE, screens

ODD_NAME = "größe\ufffd2J\ufffd"
STATUS = re.compile(r"step (\d+)/36  [\d.]+ samples/s  \d+:\d\d left  memory [\d.]+ MiB")


def check_terminal(command: list[str], columns: int, rows: int, has_charts: bool) -> None:
    steps = []
    for screen in screens(command, columns, rows):
        shown = "\n".join(screen.display)
        assert shown.count("memory") <= 1, f"an old dashboard is left:\n{shown}"
        assert bool(BRAILLE.search(shown)) == has_charts, shown
        assert not screen.title, "a file's name has set the title"
        steps += [int(step) for step in STATUS.findall(shown)]
    assert len(steps) >= 7 and steps == sorted(steps), steps
    gone = ["".join(line[x].data for x in range(columns)) for line in screen.history.top]
    everything = "".join(gone + screen.display)
    assert "resuming from 'run\ufffd]0;taken\ufffd' after step 12" in everything, everything
    assert "the program's own line" in everything, everything
    assert re.findall(r"epoch (\d+)/12  step \d+/36  loss", everything) == [
        str(n) for n in range(5, 13)
    ]
    if has_charts:
        assert re.search(r"loss +0\.\d+  validation 0\.\d+  +accuracy .* step 36", shown, re.S), (
            shown
        )
        assert ODD_NAME in shown.rpartition("samples/s\n")[2], shown
        colours = {
            cell.fg
            for line in screen.buffer.values()
            for cell in line.values()
            if BRAILLE.match(cell.data)
        }
        assert colours == {"cyan", "brown"}, colours


def check_events() -> None:
    """They are the numbers of the log, in which the steps that were run twice stand once."""
    expected: dict[str, dict[int, float]] = {"learning_rate": {}}
    for line in map(json.loads, Path("log").read_text("utf-8").splitlines()):
        expected["learning_rate"][line["step"]] = line["learning_rate"]
        for part in ("training", "validation"):
            for name, value in line.get(part, {}).items():
                tag = f"{'steps' if line['kind'] == 'steps' else part}/{name}"
                expected.setdefault(tag, {})[line["step"]] = value
    events = EventAccumulator("events").Reload()
    assert sorted(events.Tags()["scalars"]) == sorted(expected), events.Tags()
    assert list(expected[f"steps/{ODD_NAME}"]) == list(range(2, 37, 2))
    for tag, values in expected.items():
        assert [event.step for event in events.Scalars(tag)] == list(values), tag
        for event in events.Scalars(tag):
            assert math.isclose(event.value, values[event.step], rel_tol=1e-6), (tag, event)


def main() -> None:
    for columns, rows, has_charts in ((130, 30, True), (80, 8, False)):
        folder = Path(f"{columns}x{rows}")
        folder.mkdir()
        with contextlib.chdir(folder):
            check_terminal(sys.argv[1:], columns, rows, has_charts)
            check_events()


if __name__ == "__main__":
    main()
