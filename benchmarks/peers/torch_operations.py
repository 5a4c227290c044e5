"""The operations of driver/operations.py in PyTorch."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from peers.serve import Work


def neighbours(x: Tensor) -> Tensor:
    return x.roll(1, 0) + x.roll(-1, 0) + x.roll(1, 1) + x.roll(-1, 1)


def wave(now: Tensor) -> Tensor:
    before = now
    for _ in range(1000):
        before, now = now, 2 * now - before + 0.2 * (neighbours(now) - 4 * now)
    return now


def resized(x: Tensor, times: int, over: int) -> Tensor:
    size = [extent * times // over for extent in x.shape[2:]]
    if x.dtype == torch.uint8 and x.is_cuda:
        # It resizes bytes only on the CPU.
        return functional.interpolate(x.float(), size, mode="bilinear").round_().byte()
    return functional.interpolate(x, size, mode="bilinear")


def image_pipeline(frames: Tensor) -> Tensor:
    small = resized(frames.permute(0, 3, 1, 2) / 255.0, 1, 3)
    red, green, blue = functional.avg_pool2d(small, 3, 1, 1).unbind(1)
    mixes = [(76.2, 149.7, 29.1, 0.5), (-42.9, -84.1, 127, 128), (127, -106.3, -20.7, 128)]
    planes = [red * r + green * g + blue * b + offset for r, g, b, offset in mixes]
    return torch.stack(planes, -1).byte()


def group_norm_channels_last(x: Tensor) -> Tensor:
    normalized = functional.group_norm(x.permute(0, 3, 1, 2), 8)
    return functional.silu(normalized).permute(0, 2, 3, 1).contiguous()


def mel_spectrogram(signals: Tensor, filters: Tensor) -> Tensor:
    window = torch.hann_window(400, device=signals.device)
    spectrum = torch.stft(signals, 400, 160, window=window, return_complex=True)
    return torch.log(filters @ (spectrum.real.square() + spectrum.imag.square()) + 1e-6)


def gradient_of(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """That of half the sum of the squares of what `function` gives."""

    def gradient(x: Tensor) -> Tensor:
        result = function(x.requires_grad_())
        return torch.autograd.grad(result, x, result.detach())[0]

    return gradient


def embedding_sgd(tokens: Tensor, table: Tensor) -> Tensor:
    loss = functional.embedding(tokens, table.requires_grad_(), sparse=True).square().sum()
    (gradient,) = torch.autograd.grad(loss, table)
    table.detach().add_(gradient, alpha=-0.1)
    return loss


OPERATIONS: dict[str, Callable[..., Any]] = {
    "top_40": lambda x: x.topk(40).values,
    "sort": lambda x: x.sort().values,
    "median": lambda x: x.median(-1).values,
    "cumsum": lambda x: x.cumsum(0),
    "rfft_and_back": lambda x: torch.fft.irfft(torch.fft.rfft(x)),
    "mel_spectrogram": mel_spectrogram,
    "cholesky": lambda x: torch.linalg.cholesky_ex(x).L,
    "solve": lambda a, b: torch.linalg.solve_ex(a, b).result,
    "inv": lambda x: torch.linalg.inv_ex(x).inverse,
    "qr": lambda x: torch.matmul(*torch.linalg.qr(x)),
    "rolls": neighbours,
    "wave": wave,
    "wave_gradient": gradient_of(wave),
    "embedding_sgd": embedding_sgd,
    "scatter_add_rows": lambda x, at, rows: x.index_add(0, at, rows),
    "histogram": lambda bins, at: bins.scatter_add(0, at, bins.new_ones(1).expand(at.shape)),
    "resize": lambda x: resized(x, 7, 4),
    "grid_sample": functools.partial(functional.grid_sample, align_corners=False),
    "max_pool_gradient": gradient_of(lambda x: functional.max_pool2d(x, 3, 2, 1)),
    "image_pipeline": image_pipeline,
    "conv3d": functools.partial(functional.conv3d, padding=1),
    "conv_transpose": functools.partial(functional.conv_transpose2d, stride=2, padding=1),
    "bf16_product": torch.matmul,
    "resize_u8": lambda x: resized(x.permute(0, 3, 1, 2), 2, 5).permute(0, 2, 3, 1),
    "resize_gradient": gradient_of(lambda x: resized(x, 2, 1)),
    "avg_pool_gradient": gradient_of(lambda x: functional.avg_pool2d(x, 2)),
    "patches": lambda x: functional.pixel_unshuffle(x, 4).permute(0, 2, 3, 1).contiguous(),
    "group_norm_channels_last": group_norm_channels_last,
    "group_norm_channels_last_gradient": gradient_of(group_norm_channels_last),
}


def operation_work(name: str, inputs: list[Tensor]) -> Work:
    # Sinter's f32 is true f32.
    torch.backends.cudnn.allow_tf32 = False
    return Work(lambda: [OPERATIONS[name](*inputs)])
