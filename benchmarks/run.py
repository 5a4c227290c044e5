"""Times Sinter beside its peers, checks every result, and prints a Markdown table."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from driver import report, workloads
from driver.check_gpt2 import check_gpt2
from driver.engine import PEER_MODULES, TITLES, Engine, start_peer, start_sinter
from driver.measure import Bench

BUILD = Path(__file__).resolve().parents[1] / "build"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="For JAX on a GPU, first run: .deps/peers/bin/pip install 'jax[cuda13]' -c "
        "benchmarks/requirements.txt. The status is 1 if Sinter fails or gives a wrong result.",
    )
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--filter", default="", metavar="REGEX", help="run only workloads whose name matches")
    add("--variants", nargs="+", choices=workloads.VARIANTS, default=list(workloads.VARIANTS))
    add("--peers", nargs="*", choices=list(PEER_MODULES), default=list(PEER_MODULES))
    add("--model-dtype", choices=["f32", "bf16"], help="default: f32 on cpu, bf16 on cuda")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")
    add("--seconds", type=float, help="to time each case for; default: 1 on cpu, 0.25 on cuda")
    add("--timeout", type=float, default=900, help="seconds that one engine may take on one case")
    add("--program", type=Path, default=BUILD / "benchmarks" / "bench", help="Sinter's side")
    add("--json", type=Path, default=BUILD / "bench.json", help="rewritten after each row")
    add("--check-gpt2", type=Path, metavar="FOLDER", help="compare a published GPT-2 with PyTorch")
    options = parser.parse_args()

    on_cpu = options.device == "cpu"
    options.model_dtype = options.model_dtype or ("f32" if on_cpu else "bf16")
    if options.seconds is None:
        options.seconds = 1.0 if on_cpu else 0.25
    if options.threads < 1:
        parser.error("--threads must be 1 or more")
    if not options.program.is_file():
        parser.error(f"{options.program} does not exist; ./dev bench builds it")
    cases = workloads.all_cases(options.device, options.variants, options.model_dtype)
    try:
        options.cases = [case for case in cases if re.search(options.filter, case.name)]
    except re.error as error:
        parser.error(f"--filter is not a regular expression: {error}")
    if not options.cases:
        parser.error(f"--filter matches none of {', '.join(dict.fromkeys(c.name for c in cases))}")
    return options


def hardware(device: str) -> str:
    if device == "cuda" and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True).stdout.strip()
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found and device == "cpu" else device


def run_cases(sinter: Engine, peers: list[Engine], options: argparse.Namespace) -> bool:
    # Nothing is timed while an engine is still loading.
    for peer in list(peers):
        if failure := peer.wait_until_ready():
            print(f"{TITLES[peer.name]} is left out: {failure['error']}\n")
            peers.remove(peer)
    versions = {engine.name: engine.version for engine in [sinter, *peers]}
    machine = hardware(options.device)
    setting = {"device": options.device, "hardware": machine, "threads": options.threads}
    described = ", ".join(f"{TITLES[name]} {version}" for name, version in versions.items())
    print(f"{machine}, {options.threads} threads. {described}.\n")
    print(report.table_head(list(versions)), flush=True)

    bench = Bench(sinter, peers, options.device, options.seconds)
    options.json.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    for case in options.cases:
        rows.append(bench.run(case))
        print(report.table_row(rows[-1], list(versions)), flush=True)
        for name, cause in rows[-1].failures.items():
            print(f"{TITLES[name]} failed on {case.name}: {cause}", file=sys.stderr, flush=True)
        results = report.as_json(rows, bench, setting | {"engines": versions})
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    print("\n" + report.summary(rows, bench))
    return not any("sinter" in row.failures for row in rows)


def main() -> int:
    options = parse_options()
    # Inherited by every engine. JAX has no other way to be told how many threads to use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    setting = (options.device, options.threads, options.timeout)
    with ExitStack() as running:
        sinter = start_sinter(options.program.resolve(), *setting)
        running.callback(sinter.stop)
        if failure := sinter.wait_until_ready():
            print(f"Sinter cannot start: {failure['error']}", file=sys.stderr)
            return 1
        if options.check_gpt2:
            return 0 if check_gpt2(sinter, options.check_gpt2) else 1
        peers = [start_peer(name, *setting) for name in PEER_MODULES if name in options.peers]
        for peer in peers:
            running.callback(peer.stop)
        return 0 if run_cases(sinter, peers, options) else 1


if __name__ == "__main__":
    sys.exit(main())
