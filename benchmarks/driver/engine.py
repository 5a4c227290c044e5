"""Runs each engine in a process of its own, so that none disturbs or takes down another.

An engine first writes a line of JSON with its "version". It then answers each line that it reads
with one line. A request is a workloads.Case, with the "seconds" to spend on it. The answer has
"median_us", "first_result_s" and, for each of its "outputs", the "shape" and some "samples"; or it
has "error", or "unsupported". No tensor is exchanged: each engine computes the inputs itself, by
the rule in peers/serve.py.
"""

import json
import os
import select
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Answer = dict[str, Any]

PEER_MODULES = {
    "eager": ["peers.torch_peer", "eager"],
    "compile": ["peers.torch_peer", "compile"],
    "jax": ["peers.jax_peer"],
}
TITLES = {"sinter": "Sinter", "eager": "PyTorch", "compile": "torch.compile", "jax": "JAX"}


class Engine:
    def __init__(
        self, name: str, command: list[str], settings: dict[str, str], timeout: float
    ) -> None:
        self.name = name
        self.version = ""
        self._command = command
        self._environment = os.environ | settings
        self._timeout = timeout
        self._start_failure: Answer | None = None
        self._start()

    def _start(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self._environment,
            text=True,
        )
        self._has_greeted = False

    def _receive(self) -> Answer:
        stream = self._process.stdout
        assert stream is not None
        if not select.select([stream], [], [], self._timeout)[0]:
            self.stop()
            return {"error": f"no answer in {self._timeout:g} s"}
        if line := stream.readline():
            answer: Answer = json.loads(line)
            return answer
        status = self._process.wait()
        self._log.seek(0)
        last_lines = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        return {"error": " ".join([f"ended with status {status}:", *last_lines])}

    def wait_until_ready(self) -> Answer | None:
        """Gives the failure, if the engine cannot start."""
        if self._start_failure:
            return self._start_failure
        if self._has_greeted and self._process.poll() is not None:
            self._start()
        if not self._has_greeted:
            greeting = self._receive()
            self._has_greeted = True
            if "error" in greeting:
                self._start_failure = greeting
            else:
                self.version = greeting["version"]
        return self._start_failure

    def ask(self, request: dict[str, Any]) -> Answer:
        if failure := self.wait_until_ready():
            return failure
        assert self._process.stdin is not None
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._receive()
        if "error" in answer:
            # A fault on a GPU spoils the whole process, so the next case gets a new one.
            self.stop()
        return answer

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def start_sinter(program: Path, device: str, threads: int, timeout: float) -> Engine:
    settings = {"SINTER_DEVICE": device, "SINTER_THREADS": str(threads)}
    return Engine("sinter", [str(program)], settings, timeout)


def start_peer(name: str, device: str, threads: int, timeout: float) -> Engine:
    search_path = [str(Path(__file__).resolve().parents[1]), os.environ.get("PYTHONPATH", "")]
    settings = {
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "BENCH_DEVICE": device,
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        # By default glibc gives large blocks back, and every call pays for page faults again.
        "MALLOC_ARENA_MAX": "1",
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
        "JAX_PLATFORMS": device,
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "HF_HUB_OFFLINE": "1",
    }
    return Engine(name, [sys.executable, "-m", *PEER_MODULES[name]], settings, timeout)
