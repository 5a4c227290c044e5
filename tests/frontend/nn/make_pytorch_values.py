"""Writes pytorch_values.safetensors beside this script.

It needs PyTorch 2.9 or later, with torchaudio and torchvision.

A case has its inputs as CASE/x0, CASE/x1, ..., its state dict under CASE/w., and its result as
CASE/y. CASE/g holds, end to end, the gradients of sum(y * cos(0, 1, 2, ...)): those of the floating
inputs, and then those of the parameters in the order of their names. The arithmetic is in f64, from
values that f32 holds exactly.
"""

from pathlib import Path
from typing import Any

import torch
from peer_cases import further_layers, further_losses, resizing
from safetensors.torch import save_file
from stored_cases import Tensor, case, joined, loss, normal, values
from torch import nn
from torch.nn import functional as F
from training_cases import loss_curve, optimizers, schedules


def simple_layers() -> None:
    case("linear", nn.Linear(4, 3), normal(2, 2, 4))
    case("embedding", nn.Embedding(5, 3, padding_idx=1), torch.tensor([[1, 4, 4], [0, 1, 2]]))
    case("conv1d", nn.Conv1d(4, 2, 3, stride=2, padding=1, groups=2), normal(2, 4, 6))
    case("conv2d", nn.Conv2d(2, 3, (3, 2), dilation=(1, 2), bias=False), normal(2, 2, 4, 4))
    case("conv3d", nn.Conv3d(1, 2, 2, padding=1, padding_mode="circular"), normal(1, 1, 2, 3, 2))
    case("reflected", nn.Conv1d(1, 2, 4, padding="same", padding_mode="reflect"), normal(2, 1, 5))
    case("transposed1d", nn.ConvTranspose1d(2, 4, 3, 2, 1, 1, groups=2), normal(2, 2, 3))
    case("transposed2d", nn.ConvTranspose2d(2, 1, 2, stride=2), normal(1, 2, 2, 3))
    case("transposed3d", nn.ConvTranspose3d(1, 2, 2), normal(1, 1, 2, 2, 2))
    for axes in (1, 2, 3):
        pools = [
            getattr(nn, f"MaxPool{axes}d")(2, stride=1),
            getattr(nn, f"AvgPool{axes}d")(2, stride=1, padding=1),
            getattr(nn, f"AdaptiveMaxPool{axes}d")(3),
            getattr(nn, f"AdaptiveAvgPool{axes}d")(2),
        ]
        case(f"pools{axes}d", nn.Sequential(*pools), normal(1, 1, *[4] * axes))
    case("layer_norm", nn.LayerNorm((2, 3)), normal(2, 2, 3))
    case("plain_layer_norm", nn.LayerNorm((2, 3), elementwise_affine=False), normal(2, 2, 3))
    case("rms_norm", nn.RMSNorm(4, eps=1e-2), normal(3, 4))
    case("group_norm", nn.GroupNorm(2, 4), normal(2, 4, 3))
    case("instance_norm", nn.InstanceNorm2d(2, affine=True), normal(2, 2, 2, 3))
    for name, momentum in (("batch_norm", 0.1), ("cumulative_batch_norm", None)):
        # The last call shows the running statistics that the first two left.
        case(
            name,
            nn.BatchNorm2d(2, momentum=momentum),
            normal(3, 2, 2, 2),
            call=lambda m, x: joined([m(x), m(x * x), m.eval()(x)]),
        )
    activations = [nn.PReLU(3), nn.GELU(), nn.LeakyReLU(0.2), nn.SiLU(), nn.Tanh(), nn.Identity()]
    rest = [nn.Flatten(), nn.Linear(6, 4), nn.ReLU(), nn.Sigmoid(), nn.Dropout().eval()]
    case("sequential", nn.Sequential(*activations, *rest), normal(2, 3, 2))
    parts = {"weight": normal(3, 4), "bias": normal(3)}
    adapted = nn.ParameterDict({key: value.float() for key, value in parts.items()})
    adapted.add_module("lora_A", nn.Linear(4, 2, bias=False))
    adapted.add_module("lora_B", nn.Linear(2, 3, bias=False))
    case(
        "lora",
        adapted,
        normal(2, 4),
        call=lambda m, x: F.linear(x, m.weight, m.bias) + m.lora_B(m.lora_A(x)) * 6 / 2,
    )


def recurrent_layers() -> None:
    def whole(module: Any, x: Tensor, *first: Tensor) -> Tensor:
        output, last = module(x, first if len(first) == 2 else first[0] if first else None)
        return joined([output, *(last if isinstance(last, tuple) else [last])])

    def packed(module: Any, x: Tensor, lengths: Tensor) -> Tensor:
        rows = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        output, last = module(rows)
        return joined([nn.utils.rnn.pad_packed_sequence(output, batch_first=True)[0], last])

    both: dict[str, Any] = {"batch_first": True, "bidirectional": True}
    case("rnn", nn.RNN(3, 2, **both), normal(2, 3, 3), normal(2, 2, 2), call=whole)
    relu = nn.RNN(3, 2, 2, "relu", bias=False, batch_first=True)
    case("relu_rnn", relu, normal(2, 3, 3), call=whole)
    first = normal(4, 2, 2), normal(4, 2, 2)
    case("lstm", nn.LSTM(3, 2, 2, **both), normal(2, 3, 3), *first, call=whole)
    case("gru", nn.GRU(3, 2, 2, **both), normal(3, 4, 3), torch.tensor([2, 4, 1]), call=packed)


def angles(steps: int, width: int, offset: int = 0) -> Tensor:
    rates = 10000 ** (-torch.arange(0, width, 2).double() / width)
    return torch.outer(torch.arange(offset, offset + steps).double(), rates)


def rotated(x: Tensor, offset: int = 0) -> Tensor:
    turns = angles(x.shape[-2], x.shape[-1], offset)
    pairs = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(turns), turns)
    return torch.cat([pairs.real, pairs.imag], -1)


def grouped_attention(module: Any, x: Tensor) -> Tensor:
    def heads(weight: Tensor) -> Tensor:
        return F.linear(x, weight).unflatten(-1, (-1, 2)).transpose(1, 2)

    query, key = rotated(heads(module.q_proj_weight)), rotated(heads(module.k_proj_weight))
    value = heads(module.v_proj_weight)
    mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
    return module.out_proj(mixed.transpose(1, 2).flatten(2))


def attention_layers() -> None:
    padding = torch.tensor([[False, False, False], [False, False, True]])
    future = torch.ones(3, 3, dtype=torch.bool).triu(1)
    case(
        "self_attention",
        nn.MultiheadAttention(4, 2, batch_first=True),
        normal(2, 3, 4),
        padding,
        call=lambda m, x, hidden: m(x, x, x, key_padding_mask=hidden, attn_mask=future)[0],
    )
    case(
        "cross_attention",
        nn.MultiheadAttention(4, 2, kdim=3, vdim=2, batch_first=True),
        *(normal(2, 2, 4), normal(2, 3, 3), normal(2, 3, 2), normal(2, 3)),
        call=lambda m, query, key, value, bias: m(query, key, value, attn_mask=bias)[0],
    )
    rows = {"q_proj_weight": 8, "k_proj_weight": 4, "v_proj_weight": 4}
    grouped = nn.ParameterDict({key: 0.3 * torch.randn(count, 8) for key, count in rows.items()})
    grouped.add_module("out_proj", nn.Linear(8, 8, bias=False))
    case("grouped_attention", grouped, normal(1, 3, 8), call=grouped_attention)
    case(
        "transformer",
        nn.Transformer(4, 2, 2, 1, 6, dropout=0, batch_first=True),
        *(normal(2, 3, 4), normal(2, 3, 4), padding),
        call=lambda m, source, target, hidden: m(
            source, target, None, future, None, hidden, None, hidden
        ),
    )
    layer = nn.TransformerDecoderLayer(4, 2, 6, 0, "gelu", 1e-3, True, norm_first=True, bias=False)
    case("decoder_layer", layer, normal(2, 2, 4), normal(2, 3, 4))
    table = torch.stack([angles(3, 4, 5).sin(), angles(3, 4, 5).cos()], -1).flatten(1)
    loss("sinusoidal", lambda x: x + table, normal(2, 3, 4))
    loss("rotary", lambda x: rotated(x, 5), normal(2, 3, 4))


def losses() -> None:
    def pair() -> tuple[Tensor, Tensor]:
        return normal(4, 3), normal(4, 3)

    classes, signs = torch.tensor([2, 0, 1, 2]), torch.tensor([1, -1, -1, 1])
    weight = torch.tensor([0.5, 1, 2]).double()
    loss("mse", F.mse_loss, *pair())
    loss("l1", lambda a, b: F.l1_loss(a, b, reduction="sum"), *pair())
    loss("huber", lambda a, b: F.huber_loss(a, b, reduction="none", delta=0.75), *pair())
    loss("smooth_l1", lambda a, b: F.smooth_l1_loss(a, b, beta=0.5), *pair())
    loss(
        "cross_entropy",
        lambda x, y: F.cross_entropy(x, y, weight, ignore_index=1, label_smoothing=0.1),
        *(normal(4, 3), classes),
    )
    loss("soft_cross_entropy", lambda x, y: F.cross_entropy(x, y.softmax(1), weight), *pair())
    loss("nll", lambda x, y: F.nll_loss(x, y, weight, ignore_index=0), normal(4, 3), classes)
    loss("binary", lambda x, y: F.binary_cross_entropy(x.sigmoid(), y.sigmoid()), *pair())
    loss(
        "binary_logits",
        lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid(), pos_weight=weight),
        *pair(),
    )
    loss("kl", lambda x, y: F.kl_div(x, y.softmax(1), reduction="batchmean"), *pair())
    loss("cosine", lambda a, b, y: F.cosine_embedding_loss(a, b, y, -0.5), *pair(), signs)
    loss(
        "ranking", lambda a, b, y: F.margin_ranking_loss(a, b, y, 0.5), normal(4), normal(4), signs
    )
    loss("margin", lambda x, y: F.multi_margin_loss(x, y, 2, weight=weight), normal(4, 3), classes)
    loss("triplet", lambda *x: F.triplet_margin_loss(*x, swap=True), *pair(), normal(4, 3))

    # A repeated label, a short input, an empty target, and one that is too long for its input.
    targets = torch.tensor([[1, 1, 2], [3, 2, -1], [-1, -1, -1], [2, 2, 2]])
    lengths = torch.tensor([6, 3, 4, 4]), torch.tensor([3, 2, 0, 3])
    loss(
        "ctc",
        lambda x, *y: F.ctc_loss(x.log_softmax(2).transpose(0, 1), *y, zero_infinity=True),
        *(normal(4, 6, 4), targets, *lengths),
    )
    loss(
        "ctc_each",
        lambda x, *y: F.ctc_loss(x.log_softmax(2).transpose(0, 1), *y, 4, "none"),
        *(normal(3, 6, 5), targets[:3] - 1, lengths[0][:3], lengths[1][:3]),
    )


def main() -> None:
    makers = simple_layers, recurrent_layers, attention_layers, losses, optimizers, schedules
    for make in (*makers, loss_curve, further_layers, further_losses, resizing):
        torch.manual_seed(0)
        make()
    path = Path(__file__).with_name("pytorch_values.safetensors")
    save_file(values, path, {"torch": str(torch.__version__)})


if __name__ == "__main__":
    main()
