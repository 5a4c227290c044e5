"""Cases for make_pytorch_values.py, some of which need torchaudio, torchvision or Pillow."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from stored_cases import Tensor, case, joined, keep, loss, normal
from torch import nn
from torch.nn import functional as F
from torchaudio.functional import rnnt_loss
from torchvision.ops import DeformConv2d


def further_layers() -> None:
    activations = [
        *(nn.ReLU6(), nn.SELU(), nn.Mish(), nn.Hardsigmoid(), nn.Hardswish(), nn.LogSigmoid()),
        *(nn.Softsign(), nn.Tanhshrink(), nn.ELU(0.5), nn.CELU(2), nn.Softplus(2)),
        *(nn.Hardshrink(1), nn.Softshrink(1), nn.GLU(0), nn.Softmax(0), nn.LogSoftmax(-1)),
        *(nn.Softmin(0), nn.Hardtanh(-2, 3), nn.Threshold(0.5, 7), nn.RReLU(0.1, 0.5).eval()),
    ]
    loss("activations", lambda x: joined(each(4 * x) for each in activations), normal(4, 6))
    pixels = [
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.PixelUnshuffle(2),
        nn.LocalResponseNorm(3, alpha=0.5),
        nn.Unfold(2, padding=1),
        nn.Fold((3, 2), 2, padding=1),
        nn.PixelShuffle(2),
    ]
    case("pixels", nn.Sequential(*pixels), normal(2, 1, 3, 2))
    gated = nn.ModuleDict({f"linear_{name}": nn.Linear(4, 3, False) for name in ("inner", "outer")})
    case(
        "swiglu",
        gated,
        normal(2, 4),
        call=lambda m, x: F.silu(m.linear_inner(x)) * m.linear_outer(x),
    )
    deformed = DeformConv2d(4, 2, 2, stride=2, padding=1, groups=2)
    case("deformed", deformed, normal(1, 4, 3, 3), normal(1, 8, 2, 2), normal(1, 4, 2, 2))

    def whole(module: Any, x: Tensor, *first: Tensor) -> Tensor:
        output, last = module(x, first)
        return joined([output, *last])

    projected = nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True, proj_size=2)
    case("projected", projected, normal(2, 3, 3), normal(4, 2, 2), normal(4, 2, 4), call=whole)


def further_losses() -> None:
    def pair() -> tuple[Tensor, Tensor]:
        return normal(4, 3), normal(4, 3)

    signs = torch.tensor([1, -1, -1, 1, -1])
    loss("lp", lambda a, b: (a - b).abs().pow(1.5).mean(), *pair())
    counts = torch.tensor([0, 1, 2, 7, 3])
    loss("poisson", lambda x, y: F.poisson_nll_loss(x, y.double(), full=True), normal(5), counts)
    loss("poisson_rates", lambda x, y: F.poisson_nll_loss(x * x, y * y, False, eps=0.1), *pair())
    # Some of the variances are below the epsilon.
    loss(
        "gaussian",
        lambda a, b, v: F.gaussian_nll_loss(a, b, v * v, True, 0.3),
        *pair(),
        normal(4, 3),
    )
    loss("gaussian_rows", lambda a, b, v: F.gaussian_nll_loss(a, b, v.exp()), *pair(), normal(4))
    loss(
        "hinge", lambda x, y: F.hinge_embedding_loss(x, y, 0.5, reduction="none"), normal(5), signs
    )
    loss("soft_margin", lambda x, y: F.soft_margin_loss(x, y.double()), normal(5), signs)
    loss("distance", lambda a, b: F.pairwise_distance(a, b, 3, 0.1, True), normal(4, 3), normal(3))

    # A full sample, a short one, and an empty target. torchaudio computes in f32.
    targets = torch.tensor([[1, 1, 2], [3, 2, 0], [0, 0, 0]]).int()
    given = targets, torch.tensor([5, 2, 4]).int(), torch.tensor([3, 2, 0]).int()
    loss("rnnt", lambda x, *y: rnnt_loss(x.float(), *y), normal(3, 5, 4, 5), *given)
    loss(
        "rnnt_each",
        lambda x, *y: rnnt_loss(x.log_softmax(3).float(), *y, 0, -1, "none", False),
        *(normal(3, 5, 4, 5), *given),
    )
    x = normal(3, 5, 4, 5).float().requires_grad_()
    rnnt_loss(x, *given, clamp=0.2).backward()
    keep("rnnt_clamped/x0", x)
    keep("rnnt_clamped/g", x.grad)


def resizing() -> None:
    """Pillow's Lanczos filter, which shrinks one axis and stretches the other."""
    x = normal(19, 6).float()
    resized = Image.fromarray(x.numpy()).resize((13, 7), Image.Resampling.LANCZOS)
    keep("lanczos/x0", x[None, None])
    keep("lanczos/y", torch.from_numpy(np.array(resized))[None, None])
