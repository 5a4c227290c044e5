"""Rows of tests/frontend/op_table in PyTorch. A row without an entry has no peer."""

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from peers.serve import Message, Work

Function = Callable[..., Any]

DTYPES = {
    "bool": torch.bool,
    **{f"i{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    "u8": torch.uint8,
    "bf16": torch.bfloat16,
}

# The rows that call the function of their own name on their operands.
SAME_IN_TORCH = """negative abs square sign floor ceil trunc round reciprocal sqrt rsqrt exp expm1
log log1p tanh erf sin cos isnan isinf isfinite logical_not bitwise_not relu sigmoid add subtract
multiply divide floor_divide remainder fmod pow maximum minimum not_equal less less_equal greater
greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor where clip
exp2 log2 log10 atan atan2 sinh cosh asinh erfc xlogy logaddexp hypot copysign nextafter signbit
fmax fmin lerp nan_to_num zeros_like isin"""
SAME_IN_FUNCTIONAL = """silu gelu leaky_relu prelu selu hardtanh softsign mish glu hardshrink
softshrink tanhshrink linear mse_loss embedding instance_norm cosine_similarity"""


def updated(x: Tensor, subscript: Any, values: Tensor) -> Tensor:
    result = x.clone()
    result[subscript] = values
    return result


def regular(x: Tensor) -> Tensor:
    return 0.5 * x + 3 * torch.eye(3, device=x.device).flip(0)


def reductions(name: str, function: Function) -> dict[str, Function]:
    return {
        f"{name}_rows": lambda x: function(x, 1),
        f"{name}_short_rows": lambda x: function(x, 1),
        f"{name}_columns": lambda x: function(x, 0),
        f"{name}_all": function,
    }


def rotated(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    a, b = x[:, :2], x[:, 2:4]
    return torch.cat([a * cosines - b * sines, b * cosines + a * sines, x[:, 4:]], 1)


def attention(*factors: Tensor, **options: Any) -> Tensor:
    return F.scaled_dot_product_attention(*(each[None] for each in factors), **options)[0]


ELEMENTWISE: dict[str, Function] = {
    **{name: getattr(torch, name) for name in SAME_IN_TORCH.split()},
    **{name: getattr(F, name) for name in SAME_IN_FUNCTIONAL.split()},
    **{
        f"astype_{name}": functools.partial(Tensor.to, dtype=to, copy=True)
        for name, to in DTYPES.items()
        if name != "u8"
    },
    **{f"{name}_integers": getattr(torch, name) for name in ("floor_divide", "remainder", "fmod")},
    **dict.fromkeys(("broadcast_row", "broadcast_outer", "broadcast_scalar"), torch.mul),
    **dict.fromkeys(
        ("trunc_divide", "trunc_divide_integers"),
        functools.partial(torch.div, rounding_mode="trunc"),
    ),
    "equal": torch.eq,
    "pow_integers": torch.pow,
    "mixed_dtypes": torch.sub,
    "cube": lambda x: x**3,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "cbrt": lambda x: x.abs().pow(1 / 3).copysign(x),
    "tan": lambda x: (x * 0.5).tan(),
    "asin": lambda x: (x * 0.25).asin(),
    "acos": lambda x: (x * 0.25).acos(),
    "acosh": lambda x: (x + 1).acosh(),
    "atanh": lambda x: (x * 0.25).atanh(),
    "erfinv": lambda x: (x * 0.47).erfinv(),
    "logit": lambda x: (x * 0.125).logit(),
    "masked_fill": lambda x, mask: x.masked_fill(mask, 1),
    "celu": lambda x: F.celu(x, 2),
    "softplus": lambda x: F.softplus(x, 2),
    "log_sigmoid": F.logsigmoid,
    "softmin": lambda x: F.softmin(x, -1),
}
REARRANGING: dict[str, Function] = {
    "tril": lambda x: x.tril(-1),
    "triu": lambda x: x.triu(2),
    "eye": lambda x: x + torch.ones_like(x).tril(-1).triu(-1),
    "reshape_of_transpose": lambda x: x.permute(2, 1, 0).reshape(2, -1),
    "flatten": lambda x: x.flip(-1).flatten(1),
    "broadcast_to": lambda x: x.expand(2, -1, 3),
    "transpose": lambda x: x.T,
    "transpose_add": lambda x, y: x + y.T,
    "permute": lambda x: x.permute(2, 0, 3, 1),
    "swapaxes": lambda x: x.swapaxes(0, 1),
    "moveaxis": lambda x: x.movedim(0, -1),
    "flip": lambda x: x.flip(0, 1),
    "concatenate_rows": lambda *x: torch.cat(x),
    "concatenate_columns": lambda *x: torch.cat(x, -1),
    "stack": lambda *x: torch.stack(x, -1),
    "split": lambda x: x[:, :2] * x[:, 4:],
    "tile": lambda x: x.repeat(2, 1, 3),
    "repeat": lambda x: x.repeat_interleave(3, 1),
    "slice_strided": lambda x: x[-1, None, ::3],
    "set_indexed": lambda x, at, values: updated(x, (1, at), values),
    "slice_update": lambda x, values: x.slice_scatter(values, 1, 3, 7),
    "take": lambda x, at: x.flatten()[at],
    "take_rows": lambda x, at: x[at.long()],
    "take_columns": lambda x, at: x.index_select(1, at),
    "take_along_axis": lambda x, at: x.gather(0, at.long()),
    "scatter_add_rows": lambda x, at, rows: x.index_add(0, at[:, 0], rows),
    "scatter_add_bins": lambda x, at, values: x.index_add(0, at.long(), values),
    "one_hot": lambda x: F.one_hot(x.long(), 5).float(),
    "index_add": lambda x, at, rows: x.index_add(0, at, rows),
    "index_apart": lambda x, i, j: x[i, :, j],
    "scatter_max": lambda x, at, values: x.scatter_reduce(1, at, values, "amax"),
    "scatter_product": lambda x, at, values: x.scatter_reduce(1, at, values, "prod"),
    "scatter_mean_of_others": lambda x, at, values: x.scatter_reduce(
        1, at, values, "mean", include_self=False
    ),
    "scatter_nd_sum": lambda x, at, values: x.index_put(at.unbind(1), values, True),
    "masked_scatter": Tensor.masked_scatter,
    "roll": lambda x: x.roll((1, -9), (0, 1)),
    "rot90": lambda x: x.rot90(-1),
    "diag_embed": lambda x: x.diag_embed(1) + x.diag_embed(-1),
    "meshgrid": lambda *x: torch.stack(torch.meshgrid(x, indexing="xy")),
    "pad_edge": lambda x: F.pad(x[None], (2, 9, 7, 1), "replicate")[0],
    "pixel_shuffle": lambda x: F.pixel_unshuffle(F.pixel_shuffle(x, 2).flip(-1), 2),
    "kron": lambda x, y: torch.kron(x[None], y.contiguous()),
}
REDUCING: dict[str, Function] = {
    **reductions("sum", torch.sum),
    **reductions("prod", torch.prod),
    **reductions("max", torch.amax),
    **reductions("argmax", torch.argmax),
    "sum_outer_and_inner": lambda x: x.sum((0, 2), keepdim=True),
    "sum_middle": lambda x: x.sum(1),
    "sum_short_columns": lambda x: x.sum(0),
    "mean": lambda x: x.mean(-1),
    "var": lambda x: x.var(1, correction=0),
    "std": lambda x: x.std(1, keepdim=True),
    "min": lambda x: x.amin(1),
    "argmin": lambda x: x.argmin(1),
    "any": lambda x: (x > 1.9995).any(1),
    "all": lambda x: (x < 1.9995).all(0),
    "logsumexp": lambda x: x.logsumexp(1),
    "nanmean": lambda x: x.nanmean(1) + x.nan_to_num(-torch.inf).amax(1),
    "cumsum_rows": lambda x: x.cumsum(1),
    "cumsum_columns_back": lambda x: x.flip(0).cumsum(0).flip(0) - x,
    "cumsum_fused": lambda x: 2 * x.sin().cumsum(0) + x,
    "cumprod": lambda x: F.pad(x, (1, 0), value=1).cumprod(1),
    "cummax": lambda x: x.cummax(1).values,
    "cummin_back": lambda x: x.flip(0).cummin(0).values.flip(0),
    "sort": lambda x: x.sort(stable=True).values,
    "argsort_down": lambda x: x.argsort(dim=0, descending=True, stable=True),
    "topk": lambda x: x.topk(3).values,
    "quantile": lambda x: x.quantile(0.3, 1),
    "vecdot": torch.linalg.vecdot,
    "cross": lambda x, y: torch.linalg.cross(x, y, dim=0),
    "vector_norm": lambda x: torch.linalg.vector_norm(x, dim=1),
    "vector_norm_of_order": lambda x: torch.linalg.vector_norm(x, -1.5, 1, keepdim=True),
    "einsum_batched": functools.partial(torch.einsum, "...ij,...kj->k...i"),
    "tensordot": lambda x, y: torch.tensordot(x, y, ([2, 0], [0, 2])),
    "dot": lambda x, y: torch.tensordot(x, y, ([1], [1])),
    "matmul_transposed": lambda x, y: x.T @ y.T,
    "det": lambda x: torch.linalg.det(regular(x)),
    "inv": lambda x: torch.linalg.inv(regular(x)),
    "cholesky": lambda x: torch.linalg.cholesky(regular(x).flip(-2)),
    "solve": lambda x, y: torch.linalg.solve(regular(x), y),
}
LAYERS: dict[str, Function] = {
    **dict.fromkeys(("softmax", "softmax_short_rows"), lambda x: x.softmax(-1)),
    "softmax_columns": lambda x: x.softmax(0),
    "log_softmax": lambda x: x.log_softmax(-1),
    "layer_norm": lambda x, scale, shift: F.layer_norm(x, scale.shape, scale, shift, 0.01),
    "layer_norm_two_axes": lambda x, scale: F.layer_norm(x, scale.shape, scale),
    "rms_norm": lambda x, scale: F.rms_norm(x, scale.shape, scale),
    "batch_norm_training": lambda x, scale: F.batch_norm(x, None, None, scale, training=True),
    "group_norm": lambda x, scale, shift: F.group_norm(x, 2, scale, shift),
    "local_response_norm": lambda x: F.local_response_norm(x, 4, 0.5),
    "rotary_embedding": rotated,
    "attention": attention,
    "attention_causal": functools.partial(attention, is_causal=True),
    "cross_entropy": lambda x, y: F.cross_entropy(x, y, reduction="sum"),
    "cross_entropy_many_classes": lambda x, y: F.cross_entropy(x, y.long()),
    "cross_entropy_probabilities": lambda x, y: F.cross_entropy(x.T, y.T, reduction="none"),
    "nll_loss": F.nll_loss,
    "smoothed_cross_entropy": functools.partial(
        F.cross_entropy, ignore_index=2, reduction="none", label_smoothing=0.1
    ),
    "conv1d": functools.partial(F.conv1d, stride=2, padding=3, dilation=2),
    "conv1d_same": functools.partial(F.conv1d, padding="same", dilation=2),
    "conv2d": functools.partial(F.conv2d, padding=1),
    "conv2d_grouped": functools.partial(F.conv2d, stride=(1, 2), groups=2),
    "conv3d_grouped": functools.partial(F.conv3d, stride=(1, 2, 2), padding=(0, 1, 0), groups=2),
    "conv_transpose2d": lambda *x: F.conv_transpose2d(*x, 2, 1, (1, 0), 2, (2, 1)),
    "unfold": lambda x: F.unfold(x, (2, 3), stride=(1, 2), padding=1),
    "fold": lambda x: F.fold(x, (3, 4), 2),
    "max_pool1d_ceil": lambda x: F.max_pool1d(x, 3, 4, 1, ceil_mode=True),
    "max_pool2d": lambda x: F.max_pool2d(x, 3, 2, 1),
    "max_unpool2d": lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
    "avg_pool2d": lambda x: F.avg_pool2d(x, (2, 3), padding=1),
    "avg_pool3d_ceil": lambda x: F.avg_pool3d(x, 3, 2, 1, ceil_mode=True),
    "lp_pool1d": lambda x: F.lp_pool1d(x, 3, 2),
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, (2, 3)),
    "adaptive_max_pool2d": lambda x: F.adaptive_max_pool2d(x, (2, 3)),
    "interpolate_nearest": lambda x: F.interpolate(x, scale_factor=(2, 1.5)),
    "interpolate_linear": lambda x: F.interpolate(x, (5, 3), mode="bilinear", align_corners=True),
    "interpolate_cubic": lambda x: F.interpolate(x, (5, 3), mode="bicubic"),
    "interpolate_antialiased": lambda x: F.interpolate(x, (2, 3), mode="bicubic", antialias=True),
    "grid_sample": functools.partial(F.grid_sample, align_corners=False),
    "grid_sample_reflected": lambda x, grid: F.grid_sample(x, grid, "bicubic", "reflection", True),
    "affine_grid": lambda theta, x: F.affine_grid(theta, [2, 1, 2, len(x)], False),
}
ROWS = ELEMENTWISE | REARRANGING | REDUCING | LAYERS


def function_of(name: str) -> Function | None:
    return ROWS.get(name, torch.matmul if re.fullmatch("matmul_.*", name) else None)


def has_row(name: str) -> bool:
    return function_of(name) is not None


def laid_out(request: Message) -> Function:
    """In step with benchmarks/program/op_table.cpp. A result is dense, as Sinter's are."""
    row = function_of(request["name"])
    assert row is not None

    def apply(*x: Tensor) -> Tensor:
        if request["variant"] == "mapped":
            axes = tuple(min(request["mapped_axis"], each.dim() - 1) for each in x)
            return torch.vmap(row, axes, request["result_axis"])(*x).contiguous()
        if request["variant"] == "transposed":
            x = tuple(each.permute(list(reversed(range(each.dim())))) for each in x)
        return row(*x).contiguous()

    return apply


def row_work(request: Message, inputs: list[Tensor]) -> Work:
    # For a mapped row that it would run lane by lane, it is no peer.
    torch._C._functorch._set_vmap_fallback_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    apply = laid_out(request)
    if not request["is_backward"]:
        return Work(lambda: [apply(*inputs)])
    *operands, cotangent = inputs
    primals = [each.requires_grad_() for each in operands if each.is_floating_point()]

    def gradients() -> list[Tensor]:
        found = torch.autograd.grad(apply(*operands), primals, cotangent, materialize_grads=True)
        return [each.contiguous() for each in found]

    return Work(gradients)
