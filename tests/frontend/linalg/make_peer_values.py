"""Writes peer_values.safetensors beside this script, with PyTorch, in f64.

Eigenvectors and singular vectors get the signs that Sinter documents.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, linalg


def signs(vectors: Tensor) -> Tensor:
    return vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()


def factorizations(a: Tensor, b: Tensor) -> dict[str, Tensor]:
    side = min(a.shape)
    square, right = a[:side, :side], b[:side]
    definite = square @ square.T + torch.eye(side)
    root = linalg.cholesky(definite)
    values, vectors = linalg.eigh(square)
    u, s, vt = linalg.svd(a, full_matrices=False)
    # Its last column repeats the first, and its last row too.
    deficient = a.clone()
    deficient[:, -1] = deficient[:, 0]
    deficient[-1] = deficient[0]
    return {
        "a": a,
        "b": b,
        **dict(zip(("p", "l", "u"), linalg.lu(a), strict=True)),
        **dict(zip(("q", "r"), linalg.qr(a), strict=True)),
        "cholesky": root,
        "cholesky_solve": torch.cholesky_solve(right, root),
        "solve": linalg.solve(square, right),
        "det": linalg.det(square),
        "eigenvalues": values,
        "eigenvectors": vectors * signs(vectors),
        "left": u * signs(u),
        "singular": s,
        "right": vt * signs(u).T,
        "deficient": deficient,
        "pinv": linalg.pinv(deficient),
        "lstsq": linalg.lstsq(deficient, b, driver="gelsd").solution,
    }


def gamma_functions() -> dict[str, Tensor]:
    near = torch.tensor([1e-30, 1e-6, 0.999, 1.0001, 1.999, 2.001, 7.99, 8, 30.5, 1e6, 1e30])
    x = torch.cat([torch.arange(-9.3125, 10, 0.25), near, -near[:2], torch.tensor([-1000.25])])
    x = x.double()
    return {"x": x, "lgamma": x.lgamma(), "digamma": x.digamma()}


def main() -> None:
    torch.manual_seed(0)
    cases = {"gamma": gamma_functions()}
    for name, rows, columns in ("wide", 3, 5), ("tall", 12, 10):
        a, b = torch.randn(rows, columns).double(), torch.randn(rows, 2).double()
        cases[name] = factorizations(a, b)
    values = {
        f"{name}/{key}": value.contiguous()
        for name, case in cases.items()
        for key, value in case.items()
    }
    path = Path(__file__).with_name("peer_values.safetensors")
    save_file(values, path, {"torch": str(torch.__version__)})


if __name__ == "__main__":
    main()
