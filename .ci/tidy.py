"""Runs clang-tidy on every file of a compile database, and gives 1 if it finds anything.

Parsing and checking the same headers again for each file would take most of the time. So the files
that a target has in one folder are checked as one. And the headers that a part of the project
nearly always includes are checked once, and then precompiled as system headers, which clang-tidy
passes over.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = ["clang-tidy-22", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
COMPILER = "clang++-22"

STANDARD = ["algorithm", "filesystem", "functional", "map", "mutex", "set", "unordered_map"]
GRAPH = [*STANDARD, "graph/graph.h", "graph/support/fail.h"]
PUBLIC = [*STANDARD, "sinter/sinter.h"]
# By the folder that a file's path starts with; the first that fits counts.
HEADERS = {
    "schedulers/codegen/": [*STANDARD, "Halide.h", "schedulers/codegen/evaluator.h"],
    "frontend/": [*GRAPH, "sinter/ops.h"],
    "benchmarks/": PUBLIC,
    "examples/": PUBLIC,
    "tests/": [*GRAPH, "gmock/gmock.h", "gtest/gtest.h", "sinter/ops.h"],
    "": GRAPH,
}
# Files that differ only in optimization share a precompiled header. Clang lacks the second flag.
DROPPED = ("-O", "-fno-gnu-unique")
# Fewer units do not pay for a precompiled header.
LEAST_UNITS = 4
# A macro ends the stretch within which two equal includes count as a fault.
NEXT_FILE = "#undef SINTER_NEXT_FILE\n"


@dataclass(frozen=True)
class Group:
    """Units that can share a precompiled header."""

    headers: tuple[str, ...]
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Unit:
    """Files that are checked as one."""

    target: str
    folder: Path
    own_flags: tuple[str, ...]


@dataclass(frozen=True)
class Job:
    command: list[str]
    # The files whose text makes up the one that is checked.
    files: tuple[Path, ...] = ()


def find_groups(build: Path) -> dict[Group, dict[Unit, list[Path]]]:
    groups: dict[Group, dict[Unit, list[Path]]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = [word for word in words[1 : words.index("-o")] if not word.startswith(DROPPED)]
        strings = tuple(flag for flag in flags if re.match('-D.*="', flag))
        file = Path(entry["file"])
        if file.is_relative_to(build):
            continue  # It is generated.
        path = os.path.relpath(file, ROOT)
        headers = next(names for folder, names in HEADERS.items() if path.startswith(folder))
        group = Group(tuple(headers), tuple(flag for flag in flags if flag not in strings))
        target = words[words.index("-o") + 1].partition(".dir/")[0]
        unit = Unit(target, file.parent, strings)
        groups.setdefault(group, {}).setdefault(unit, []).append(file)
    return groups


def place_of(line: int, files: tuple[Path, ...]) -> str:
    for file in files:
        length = file.read_text().count("\n") + 1
        if line <= length:
            return f"{file}:{line}"
        line -= length
    raise ValueError("the line is past the last file")


def passes(job: Job) -> bool:
    result = subprocess.run(
        job.command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode != 0:
        joined = r"\S*/joined_\d+\.cpp:(\d+)"
        print(re.sub(joined, lambda at: place_of(int(at[1]), job.files), result.stdout), flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    precompiles: list[Job] = []
    checks: list[Job] = []
    for number, (group, units) in enumerate(find_groups(build).items()):
        flags = list(group.flags)
        if len(units) >= LEAST_UNITS:
            source = build / f"headers{number}.cpp"
            source.write_text("".join(f"#include <{name}>\n" for name in group.headers))
            checks.append(Job([*TIDY, str(source), "--", *flags]))
            output = str(source.with_suffix(".pch"))
            how = ["-w", "--system-header-prefix=", "-fpch-instantiate-templates", "-xc++-header"]
            precompiles.append(Job([COMPILER, *flags, *how, str(source), "-o", output]))
            flags += ["-include-pch", output]
        for unit, files in units.items():
            # The text is copied, because some checks pass over what is included.
            source = build / f"joined_{len(checks)}.cpp"
            source.write_text("".join(file.read_text() + NEXT_FILE for file in files))
            own = [*unit.own_flags, f"-iquote{unit.folder}"]
            checks.append(Job([*TIDY, str(source), "--", *flags, *own], tuple(files)))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        is_clean = all(list(pool.map(passes, precompiles))) and all(list(pool.map(passes, checks)))
    return 0 if is_clean else 1


if __name__ == "__main__":
    sys.exit(main())
