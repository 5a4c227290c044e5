"""Writes the small PyTorch files beside this script, which pytorch_test.cpp reads."""

import argparse
import os
from pathlib import Path

import torch

DTYPES = ("bool", "int8", "int16", "int32", "int64", "uint8", "float16", "bfloat16", "float32")


class Command:
    """Unpickling this would run a shell."""

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return os.system, ("true",)


def checkpoint(dtypes: tuple[str, ...]) -> dict[str, object]:
    grid = torch.arange(12.0).reshape(3, 4)
    layer = torch.nn.Linear(2, 1)
    torch.nn.init.constant_(layer.weight, 2)
    torch.nn.init.constant_(layer.bias, 3)
    return {
        "dtypes": {name: torch.tensor([0, 1, 100]).to(getattr(torch, name)) for name in dtypes},
        "grid": grid,
        "tied": grid.detach(),
        "row": grid[1],
        "strided": grid.t()[1::2, 1:],
        "expanded": grid[2, :2].expand(2, 2),
        "scalar": grid[2, 3],
        "empty": grid[:0],
        "model": layer.state_dict(),
        "state": {7: [layer.bias, (None, 0.5)]},
        "epoch": -70000,
        "seed": 2**63,
        "note": "résumé",
        "is_done": True,
        "arguments": argparse.Namespace(rate=1),
        "command": Command(),
    }


def main() -> None:
    folder = Path(__file__).parent
    every = (*DTYPES, "float64", "uint16", "uint32", "uint64")
    torch.save(checkpoint(every), folder / "checkpoint.pt")
    torch.save(checkpoint(DTYPES), folder / "protocol5.pt", pickle_protocol=5)
    torch.save(checkpoint(DTYPES), folder / "stream.pt", _use_new_zipfile_serialization=False)
    torch.save(torch.nn.ReLU(), folder / "module.pt")
    z = torch.tensor([1 + 2j, 3 - 4j])
    torch.save({"z": z, "conjugate": z.conj(), "wide": z.cdouble()}, folder / "complex.pt")
    torch.save({"s": torch.eye(2).to_sparse()}, folder / "sparse.pt")


if __name__ == "__main__":
    main()
