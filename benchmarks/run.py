"""Times Sinter beside its peers, checks every result, and writes tables and a chart."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from driver import architectures, cliffs, op_table, operations, report, workloads
from driver.chart import chart
from driver.check_gpt2 import check_gpt2
from driver.engine import PEER_MODULES, Launcher, find_llama
from driver.files import Files
from driver.measure import Bench
from driver.processes import Method, Processes
from driver.survey import Survey

BUILD = Path(__file__).resolve().parents[1] / "build"
SURVEYS = {
    "architectures": architectures.run,
    "operations": operations.run,
    "op_table": op_table.run,
    "cliffs": cliffs.run,
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="For JAX on a GPU, first run: .deps/peers/bin/pip install 'jax[cuda13]' -c "
        "benchmarks/requirements.txt. The status is 1 if Sinter fails or gives a wrong result.",
    )
    add = parser.add_argument
    survey = parser.add_mutually_exclusive_group().add_argument
    survey(
        "--architectures",
        nargs="*",
        choices=architectures.USES,
        help="time many kinds of network from ONNX files; default: both uses",
    )
    survey(
        "--operations",
        action="store_true",
        help="time single operations, small and large, on each road, beside PyTorch and NumPy",
    )
    survey(
        "--op-table",
        action="store_true",
        help="time each row of the tests' op table, forward and backward, against its floor",
    )
    survey(
        "--cliffs",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="list the kernels that lose the most time against their floors, in these ONNX or "
        "graph files, or else in the kernels, operations and models",
    )
    add("--device", choices=["cpu", "cuda", "vulkan"], default="cpu", help="vulkan: only for those")
    add("--batches", nargs="+", type=int, metavar="N", help="for --architectures")
    add("--roads", nargs="+", default=[], choices=architectures.ROADS, help="for --architectures")
    add(
        "--at-once",
        type=int,
        default=1,
        metavar="N",
        help="for --architectures: load and compile N cases side by side; implies --quick",
    )
    add("--dim", action="append", default=[], metavar="NAME=SIZE", help="for --cliffs; default: 1")
    add("--seed", type=int, default=0, help="for --op-table: chooses the sizes and layouts")
    add("--layouts", nargs="+", choices=op_table.LAYOUTS, help="for --op-table; default: seeded")
    add("--elements", type=int, help="for --op-table; default: 2^20 on cpu, and 2^23 on a GPU")
    add("--rows", type=int, default=40, help="how many of the worst to print")
    add("--filter", default="", metavar="REGEX", help="run only workloads whose name matches")
    add("--only", choices=["kernels", "operations", "models"])
    add("--variants", nargs="+", choices=workloads.VARIANTS, help="default: all")
    add("--peers", nargs="*", choices=list(PEER_MODULES), help="default: all; may be empty")
    add("--quick", action="store_true", help="keep the caches: no first results or peak memory")
    add(
        "--profile",
        action="store_true",
        help="print Sinter's time by kernel; implies --quick, and by default no peers and only "
        "the base variant",
    )
    add("--tune", type=float, metavar="SECONDS", help="also time each case tuned for this long")
    add("--llama", type=Path, metavar="FOLDER", help="llama.cpp's; default: found through PATH")
    add("--model-dtype", choices=["f32", "bf16"], help="default: f32 on cpu, bf16 on cuda")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")
    add(
        "--seconds",
        type=float,
        help="to time a kernel for, and a fifth of a model's; default: 1 on cpu, 0.25 on cuda, "
        "and less for --operations, --op-table and --cliffs",
    )
    add("--timeout", type=float, default=900, help="seconds that one engine may take on one case")
    add("--program", type=Path, default=BUILD / "benchmarks" / "bench", help="Sinter's side")
    add("--files", type=Path, default=BUILD / "bench-files", help="where exported models are kept")
    add("--output", type=Path, default=BUILD / "bench", help="gets the endings .json, .md and .svg")
    add("--check-gpt2", type=Path, metavar="FOLDER", help="compare a published GPT-2 with PyTorch")
    return parser


def choose_cases(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    variants = options.variants or (["base"] if options.profile else list(workloads.VARIANTS))
    cases = workloads.all_cases(options.device, variants, options.model_dtype)
    cases = [c for c in cases if options.only in (None, "models" if c.is_model else "kernels")]
    options.cases = [case for case in cases if re.search(options.filter, case.name)]
    if not options.cases:
        names = ", ".join(dict.fromkeys(case.name for case in cases)) or "no workload"
        parser.error(f"nothing is left to run: --variants and --only leave {names} for --filter")


def choose_peers(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.peers is None:
        options.peers = [] if options.profile else list(PEER_MODULES)
    peers = {name for case in options.cases for name in case.peers} | set(workloads.KERNEL_PEERS)
    peers &= set(options.peers)
    if (options.device, options.model_dtype) != ("cpu", "f32"):
        peers -= {"onnxruntime", "llama"}
    library = find_llama(options.llama)
    if options.llama and not library:
        parser.error(f"--llama: there is no libllama.so in {options.llama}, its lib or its bin")
    if "llama" in peers and not library:
        print("llama.cpp is left out: llama-bench is not on PATH, and --llama names no folder.\n")
        peers.remove("llama")
    options.peers, options.llama = peers, library


def parse_options() -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_args()
    on_cpu = options.device == "cpu"
    options.model_dtype = options.model_dtype or ("f32" if on_cpu else "bf16")
    options.survey = next(
        (name for name in SURVEYS if vars(options)[name] not in (None, False)), ""
    )
    try:
        re.compile(options.filter)
    except re.error as error:
        parser.error(f"--filter is not a regular expression: {error}")
    for text in options.dim:
        if not re.fullmatch(r"\w+=\d+", text):
            parser.error(f"--dim takes NAME=SIZE, such as batch=8, but got {text}")
    for file in options.cliffs or []:
        if not file.is_file():
            parser.error(f"--cliffs: there is no file {file}")
    if options.device == "vulkan" and not options.survey:
        parser.error("--device vulkan needs --architectures, --operations, --op-table or --cliffs")
    if options.seconds is None and not options.survey:
        options.seconds = 1.0 if on_cpu else 0.25
    if min(options.threads, options.at_once, *(options.batches or [])) < 1:
        parser.error("--threads, --at-once and --batches must be 1 or more")
    if options.tune is not None and not options.tune > 0:
        parser.error("--tune must be above 0")
    if not options.program.is_file():
        parser.error(f"{options.program} does not exist; ./dev bench builds it")
    if not options.check_gpt2 and not options.survey:
        choose_cases(parser, options)
        choose_peers(parser, options)
    return options


def hardware(device: str) -> str:
    if device != "cpu" and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True).stdout.strip()
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found and device == "cpu" else device


def run_cases(processes: Processes, files: Files, options: argparse.Namespace) -> bool:
    started = time.monotonic()
    machine = hardware(options.device)
    setting = {"device": options.device, "hardware": machine, "threads": options.threads}
    setting["engines"] = processes.versions
    ours = ["sinter", "tuned"] if options.tune else ["sinter"]
    bench = Bench(processes, files, [*ours, *options.peers], options.device)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    for case in options.cases:
        rows.append(bench.run(case))
        print(report.progress_line(rows[-1]), flush=True)
        if rows[-1].profile:
            print(rows[-1].profile, flush=True)
        results = json.dumps(report.as_json(rows, bench, setting), indent=1)
        Path(f"{options.output}.json").write_text(results + "\n")

    tables = report.markdown(rows, bench, setting)
    Path(f"{options.output}.md").write_text(tables)
    if picture := chart(rows, f"{machine}, {options.threads} threads"):
        Path(f"{options.output}.svg").write_text(picture)
    else:
        Path(f"{options.output}.svg").unlink(missing_ok=True)
    if not options.profile:
        print(f"\n{tables}\nIt took {time.monotonic() - started:.0f} s. See {options.output}.*")
    return all(name in PEER_MODULES for row in rows for name in row.failures)


def run_survey(launcher: Launcher, files: Files, options: argparse.Namespace) -> bool:
    started = time.monotonic()
    survey = Survey(launcher, files, options)
    tables = SURVEYS[options.survey](survey)
    if not survey.rows:
        sys.exit("Nothing is left to run: no name matches --filter.")
    head = f"{hardware(options.device)}, {options.device}, {options.threads} threads."
    text = "\n\n".join([head, *tables, *survey.failures()])
    options.output.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{options.output}.md").write_text(text + "\n")
    Path(f"{options.output}.json").write_text(json.dumps(survey.as_json(), indent=1) + "\n")
    print(f"\n{text}\n\nIt took {time.monotonic() - started:.0f} s. See {options.output}.*")
    return all(name in PEER_MODULES for row in survey.rows for name in row.failures)


def main() -> int:
    options = parse_options()
    # Inherited by every engine. JAX has no other way to be told how many threads to use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    launcher = Launcher(
        options.program.resolve(), options.llama, options.device, options.threads, options.timeout
    )
    sinter = launcher.start("sinter")
    try:
        if failure := sinter.wait_until_ready():
            print(f"Sinter cannot start: {failure['error']}", file=sys.stderr)
            return 1
        if options.check_gpt2:
            return 0 if check_gpt2(sinter, options.check_gpt2) else 1
    finally:
        sinter.stop()
    files = Files(options.files.resolve())
    if options.survey:
        return 0 if run_survey(launcher, files, options) else 1
    method = Method(
        options.seconds, options.quick or options.profile, options.profile, options.tune
    )
    with closing(Processes(launcher, files, method)) as processes:
        return 0 if run_cases(processes, files, options) else 1


if __name__ == "__main__":
    sys.exit(main())
