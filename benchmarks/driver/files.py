"""What is kept between runs: exported models, and the outputs that the peers gave."""

import hashlib
import json
import shutil
import subprocess
import sys
from os import environ
from pathlib import Path

from driver.engine import Answer, python_settings
from driver.workloads import WHOLE_MODELS, Case

BENCHMARKS = Path(__file__).resolve().parents[1]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def writer_of(case: Case) -> str:
    if case.files in WHOLE_MODELS:
        return "whole_models"
    return "architectures" if case.files.endswith(("-inference", "-training")) else "export"


def recipe_of(case: Case) -> str:
    """Of the sources that decide its weights."""
    sources = [writer_of(case), "arrays" if case.files in WHOLE_MODELS else "networks"]
    if case.files in ("", "gpt2"):
        sources = ["arrays", "gpt2_files"]
    return digest(b"".join((BENCHMARKS / "peers" / f"{name}.py").read_bytes() for name in sources))


class Files:
    def __init__(self, root: Path) -> None:
        self._root = root

    def folder_for(self, case: Case, engine: str) -> Path:
        if not case.files:
            return self._root
        folder = self._root / (f"{case.files}-gguf" if engine == "llama" else case.files)
        stamp = folder / "recipe"
        if not stamp.is_file() or stamp.read_text() != recipe_of(case):
            print(f"Exporting {folder}, once.", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            command = [sys.executable, "-m", f"peers.{writer_of(case)}", str(folder)]
            done = subprocess.run(
                command, env=environ | python_settings(), capture_output=True, text=True
            )
            if done.returncode != 0:
                sys.exit(f"Exporting {folder} failed:\n{done.stderr}")
            stamp.write_text(recipe_of(case))
        return folder

    def _reference_file(self, case: Case) -> Path:
        plain = case.plain()
        key = digest(repr((recipe_of(case), plain.inputs, plain.dtype)).encode())
        return self._root / "references" / f"{case.name}-{key}.json"

    def keep_reference(self, case: Case, answer: Answer) -> None:
        file = self._reference_file(case)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"outputs": answer["outputs"]}))

    def reference(self, case: Case) -> Answer | None:
        file = self._reference_file(case)
        return json.loads(file.read_text()) if file.is_file() else None


def read_through(folder: Path) -> None:
    """So that the first engine to load these files does not alone pay for the disk."""
    for file in folder.iterdir():
        with file.open("rb") as stream:
            while stream.read(1 << 24):
                pass
