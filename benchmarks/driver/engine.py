"""Runs each engine in a process of its own, so that none disturbs or takes down another.

An engine first writes a line of JSON with its "version". It then answers each line that it reads
with one line. A request is a workloads.Case, with the "folder" of its files, the "seconds" for a
profile, and whether the "first_only" result is wanted. The answer has "first_result_s",
"idle_bytes", "peak_bytes", from a profile "kernel_times", on a GPU "device_bytes" and, for each of
its "outputs", the "shape" and some "samples"; or it has "error". A request of just "time_seconds"
then gets the "median_us" of calls of that case. No tensor is exchanged: each engine computes the
inputs itself, by the rule in peers/serve.py.
"""

import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Answer = dict[str, Any]

PEER_MODULES = {
    "eager": ["peers.torch_peer", "eager"],
    "compile": ["peers.torch_peer", "compile"],
    "jax": ["peers.jax_peer"],
    "numpy": ["peers.numpy_peer"],
    "onnxruntime": ["peers.onnxruntime_peer"],
    "openvino": ["peers.openvino_peer"],
    "llama": ["peers.llama_peer"],
}
TITLES = {
    "sinter": "Sinter",
    "tuned": "Sinter, tuned",
    "lazy": "Sinter, lazy",
    "symbolic": "Sinter, symbolic",
    "library": "Sinter, from C",
    "eager": "PyTorch",
    "compile": "torch.compile",
    "jax": "JAX",
    "numpy": "NumPy",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "llama": "llama.cpp",
}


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


def find_llama(named: Path | None) -> Path | None:
    """llama.cpp's library: in the named installation or build, or near its programs on PATH."""
    if not named and (program := shutil.which("llama-bench")):
        named = Path(program).resolve().parent
    places = [named / place for place in (".", "lib", "bin", "../lib")] if named else []
    return next((file.resolve() for p in places if (file := p / "libllama.so").is_file()), None)


def python_settings() -> dict[str, str]:
    search_path = [str(Path(__file__).resolve().parents[1]), os.environ.get("PYTHONPATH", "")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, search_path)), "HF_HUB_OFFLINE": "1"}


@dataclass(frozen=True)
class Launcher:
    program: Path
    llama: Path | None
    device: str
    threads: int
    timeout: float

    def peer_device(self) -> str:
        """No peer has Vulkan, so they get the same GPU through CUDA, if it is NVIDIA's."""
        if self.device != "vulkan":
            return self.device
        return "cuda" if shutil.which("nvidia-smi") else "cpu"

    def start(self, name: str, cache: Path | None = None, winners: Path | None = None) -> Engine:
        """`cache` is where it keeps what it compiles, in place of its usual folder. Sinter is
        untuned unless `winners` names a tuning file."""
        if name not in PEER_MODULES:
            settings = {"SINTER_DEVICE": self.device, "SINTER_THREADS": str(self.threads)}
            settings["SINTER_TUNING_FILE"] = str(winners or os.devnull)
            if cache:
                settings["SINTER_CACHE_DIR"] = str(cache)
            return Engine(name, [str(self.program)], settings, self.timeout)
        settings = python_settings() | {
            "BENCH_DEVICE": self.peer_device(),
            "OMP_NUM_THREADS": str(self.threads),
            "OPENBLAS_NUM_THREADS": str(self.threads),
            "MKL_NUM_THREADS": str(self.threads),
            # Only the first arena can keep its pages: see keep_pages in peers/serve.py.
            "MALLOC_ARENA_MAX": "1",
            "JAX_PLATFORMS": self.peer_device(),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        if cache:
            settings["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
        command = [sys.executable, "-m", *PEER_MODULES[name]]
        if name == "llama":
            command.append(str(self.llama))
        return Engine(name, command, settings, self.timeout)
