"""Valid files of each format for the fuzzers to start from, and the files that those name."""

import gzip
import io
import json
import struct
import subprocess
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parents[1]
WEIGHTS = TESTS / "frontend/quantize/quantized_version_1.safetensors"
# Larger seeds only slow the search.
MOST_BYTES = 8192


def samples(pattern: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(TESTS.rglob(pattern))]


def npy() -> Iterator[bytes]:
    for number, dtype in enumerate(["<f4", ">i8", "|b1", "<f2", ">u2"]):
        file = io.BytesIO()
        array = np.ones((2, 3, 2), dtype, "F" if number % 2 else "C")
        np.lib.format.write_array(file, array, (number % 3 + 1, 0))
        yield file.getvalue()


def archive(members: dict[str, bytes], method: int) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as writer:
        for name, contents in members.items():
            writer.writestr(name, contents)
    return file.getvalue()


def npz() -> Iterator[bytes]:
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        yield archive({f"{number}.npy": each for number, each in enumerate(npy())}, method)


def idx() -> Iterator[bytes]:
    plain = bytes([0, 0, 0x0B, 2]) + struct.pack(">II4h", 2, 2, 1, 2, 3, 4)
    yield from (plain, gzip.compress(plain))


def gguf() -> Iterator[bytes]:
    def counted(text: bytes) -> bytes:
        return struct.pack("<Q", len(text)) + text

    entries = counted(b"general.alignment") + struct.pack("<II", 4, 32)
    entries += counted(b"words") + struct.pack("<IIQIQ", 9, 9, 1, 8, 1) + counted(b"a")
    for kind in (0, 2, 12):
        tensor = counted(b"w") + struct.pack("<IQQIQ", 2, 256, 1, kind, 0)
        yield b"GGUF" + struct.pack("<IQQ", 3, 1, 2) + entries + tensor + bytes(1056)


def shards() -> Iterator[bytes]:
    index = {"metadata": {"size": 8}, "weight_map": {"weight.codes": "weights.safetensors"}}
    yield json.dumps(index).encode()


def field(tag: int, contents: bytes) -> bytes:
    """One of protobuf's, with a length."""
    head, length = bytearray([tag << 3 | 2]), len(contents)
    while length >= 128:
        head.append(length % 128 + 128)
        length //= 128
    return bytes(head) + bytes([length]) + contents


def with_initializers(model: bytes, tensors: list[bytes]) -> bytes:
    """Inputs that decide shapes need values, or the import stops at them."""

    def varint() -> int:
        value, shift = 0, 0
        while (byte := reader.read(1)[0]) >= 128:
            value, shift = value | (byte - 128) << shift, shift + 7
        return value | byte << shift

    reader = io.BytesIO(model)
    while True:
        start, key, number = reader.tell(), varint(), varint()
        contents = reader.read(number) if key % 8 == 2 else b""
        if key >> 3 == 7:
            graph = contents + b"".join(field(5, tensor) for tensor in tensors)
            return model[:start] + field(7, graph) + reader.read()


def onnx(cases: Path | None) -> Iterator[bytes]:
    entry = field(13, field(1, b"location") + field(2, b"weights.safetensors"))
    external = b"\x08\x02\x10\x01\x70\x01" + field(8, b"y") + entry
    indices = b"\x08\x02\x10\x07" + field(7, b"\x00\x03")
    sparse = field(1, external) + field(2, indices) + b"\x18\x04"
    for stored in (field(5, external), field(15, sparse)):
        yield b"\x08\x08" + field(7, stored + field(12, field(1, b"y"))) + field(8, b"\x10\x12")
    yield from samples("*.onnx")
    if cases is None:
        return
    with tarfile.open(cases) as reader:
        files = {Path(m.name): file.read() for m in reader if (file := reader.extractfile(m))}
    for path, model in files.items():
        if path.name == "model.onnx":
            names = (path.parent / f"test_data_set_0/input_{i}.pb" for i in range(1, 16))
            yield with_initializers(model, [files[name] for name in names if name in files])


def graph(cases: Path | None, program: Path | None, folder: Path) -> Iterator[bytes]:
    yield from samples("graph_version_1.json") + samples("kernel_version_1.json")
    stored = json.loads(samples("graph_version_1.json")[0])
    stored["inputs"][0] |= {"kind": "parameter", "tensor": "weight.scales"}
    yield json.dumps(stored | {"weights": {"file": "weights.safetensors"}}).encode()
    if program is None:
        return
    seen: set[str] = set()
    for model in list(onnx(cases))[::3]:
        (folder / "seed.onnx").write_bytes(model)
        command = [str(program), "export", "seed.onnx", "-o", "seed.json"]
        if subprocess.run(command, cwd=folder, capture_output=True).returncode != 0:
            continue
        exported = json.loads((folder / "seed.json").read_text())
        for each in exported["inputs"]:
            each["kind"] = "argument"
        nodes = [node for part in [exported, *exported.get("bodies", [])] for node in part["nodes"]]
        for node in nodes:
            node.pop("origin", None)
        contents, ops = json.dumps(exported, separators=(",", ":")), {n["op"] for n in nodes}
        if len(contents) <= MOST_BYTES and not ops <= seen:
            seen |= ops
            yield contents.encode()


def prepare(target: str, folder: Path, cases: Path | None, program: Path | None) -> None:
    """Fills `folder`, in which the target runs, and its `corpus`."""
    (folder / "corpus").mkdir(parents=True)
    (folder / "weights.safetensors").write_bytes(WEIGHTS.read_bytes())
    seeds = {
        "graph": graph(cases, program, folder),
        "safetensors": samples("*_version_1.safetensors"),
        "shards": shards(),
        "npy": npy(),
        "npz": npz(),
        "pytorch": samples("*.pt"),
        "gguf": gguf(),
        "remote": [
            bytes([8, 6, 16, 1, 42, 2, 1, 2, 50, 1, 3, 58, 1, 9, 66, 1, 4]),
            bytes([8, 5, 34, 39]) + b'{"format":"sinter-graph", "version": 2}',
        ],
        "idx": idx(),
        "toml": [
            *samples("*.toml"),
            b"a.b = {c = [1.5, 1979-05-27T07:32:00Z]}\n[[d]]\ne = '''f'''",
        ],
        "onnx": onnx(cases),
        "onnx_import": onnx(cases),
    }
    for number, seed in enumerate(seeds[target]):
        if len(seed) <= MOST_BYTES:
            (folder / f"corpus/seed{number}").write_bytes(seed)
