"""Builds the fuzzers, and runs each for a while. Gives 1 if one finds a fault."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import seeds

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build-fuzz"
READERS = [
    "graph",
    "safetensors",
    "shards",
    "npy",
    "npz",
    "pytorch",
    "gguf",
    "idx",
    "toml",
    "onnx",
    "remote",
]
IMPORTER = "onnx_import"


def program_for(target: str) -> str:
    return "fuzz_importer" if target == IMPORTER else "fuzz_readers"


def is_quiet(target: str, seconds: int) -> bool:
    folder = BUILD / target
    command = [
        str(BUILD / program_for(target)),
        "corpus",
        f"-max_total_time={seconds}",
        f"-max_len={seeds.MOST_BYTES}",
        "-timeout=10",
        "-malloc_limit_mb=256",
        "-print_final_stats=1",
        "-print_funcs=0",
    ]
    environment = os.environ | {"FUZZ_TARGET": target, "UBSAN_OPTIONS": "print_stacktrace=1"}
    if target == IMPORTER:
        # Constants are folded at import, and a valid model may have large ones.
        environment["SINTER_MEMORY_LIMIT"] = "1 MiB"
    with (folder / "log").open("w") as log:
        status = subprocess.run(command, cwd=folder, env=environment, stderr=log).returncode
    output = (folder / "log").read_text(errors="replace")
    runs = re.search(r"number_of_executed_units: (\d+)", output)
    outcome = "no fault" if status == 0 else f"a fault; see {folder / 'log'}"
    print(f"{target}: {runs[1] if runs else 'no'} runs, {outcome}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join([*READERS, IMPORTER])}")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--onnx-cases", type=Path, help="an archive of ONNX's operator cases")
    options = parser.parse_args()
    program = ROOT / "build/bin/sinter"
    is_built = program.exists()
    available = [*READERS, IMPORTER] if is_built else READERS
    targets = options.targets or available
    if missing := set(targets) - set(available):
        parser.error(f"no target {missing.pop()}; {IMPORTER} needs ./dev build first")

    how = ["-GNinja", "-DCMAKE_CXX_COMPILER=clang++-22"]
    how.append(f"-DSINTER_BUILD_DIR={ROOT / 'build' if is_built else ''}")
    subprocess.run(["cmake", "-S", HERE, "-B", BUILD, *how], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["cmake", "--build", BUILD, "-t", *set(map(program_for, targets))], check=True)
    for target in targets:
        if not (BUILD / target).exists():
            seeds.prepare(target, BUILD / target, options.onnx_cases, program if is_built else None)
    outcomes = [is_quiet(target, options.seconds) for target in targets]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
