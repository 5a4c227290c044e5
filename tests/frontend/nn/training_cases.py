"""Optimizers, schedules and a loss curve, for make_pytorch_values.py."""

import math
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from stored_cases import Tensor, by_name, joined, keep, normal, scrambled
from torch import nn, optim
from torch.nn import functional as F
from torch.optim import lr_scheduler


class Adan:
    """Algorithm 1 of Xie et al., with the corrections of bias that they released it with."""

    def __init__(self, parameters: list[Tensor], rate: float, decay: float, no_prox: bool) -> None:
        self.parameters, self.rate, self.decay, self.no_prox = parameters, rate, decay, no_prox
        self.kept: list[list[Any]] = [[0, 0, 0, None] for _ in parameters]
        self.count = 0

    def step(self, _closure: None) -> None:
        b1, b2, b3 = 0.02, 0.08, 0.01
        self.count += 1
        c1, c2, c3 = (1 - (1 - b) ** self.count for b in (b1, b2, b3))
        for parameter, kept in zip(self.parameters, self.kept, strict=True):
            m, v, n, before = kept
            g = parameter.grad.clone()
            change = 0 if before is None else g - before
            m = (1 - b1) * m + b1 * g
            v = (1 - b2) * v + b2 * change
            n = (1 - b3) * n + b3 * (g + (1 - b2) * change) ** 2
            kept[:] = m, v, n, g
            move = self.rate * (m / c1 + (1 - b2) * v / c2) / ((n / c3).sqrt() + 1e-8)
            shrink = self.rate * self.decay
            old = parameter.data
            old[...] = old * (1 - shrink) - move if self.no_prox else (old - move) / (1 + shrink)


def optimizers() -> None:
    """Each case is the parameters after six updates of one small regression."""
    layers = nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)
    model = scrambled("regression", nn.Sequential(*layers))
    first = {key: value.clone() for key, value in model.state_dict().items()}
    x, y = normal(12, 3), normal(12, 2)
    keep("regression/x0", x)
    keep("regression/x1", y)

    def run(name: str, *each: Any, clip: Callable[[], Any] = lambda: None) -> None:
        def closure() -> Tensor:
            model.zero_grad()
            error = F.mse_loss(model(x), y)
            error.backward()
            return error

        model.load_state_dict(first)
        for _ in range(6):
            closure()
            clip()
            for optimizer in each:
                optimizer.step(closure if isinstance(optimizer, optim.LBFGS) else None)
        keep(f"regression/{name}", joined(by_name(model)))

    every = list(model.parameters())
    weights, biases = every[0::2], every[1::2]
    run("sgd", optim.SGD(every, 0.1))
    run("momentum", optim.SGD(every, 0.1, momentum=0.9, dampening=0.25, weight_decay=0.1))
    run("nesterov", optim.SGD(every, 0.1, momentum=0.9, nesterov=True))
    run("adam", optim.Adam(every, 0.05, weight_decay=0.1))
    run("amsgrad", optim.Adam(every, 0.2, (0.8, 0.5), amsgrad=True))
    run("adamw", optim.AdamW(every, 0.05, weight_decay=0.2))
    run("adan", Adan(every, 0.05, 0.2, False))
    run("adan_no_prox", Adan(every, 0.05, 0.2, True))
    run("adagrad", optim.Adagrad(every, 0.1, 0.1, 0.1, initial_accumulator_value=0.01))
    run("rmsprop", optim.RMSprop(every))
    run("centered", optim.RMSprop(every, 0.01, 0.9, 1e-8, 0.1, momentum=0.5, centered=True))
    run("groups", optim.AdamW([{"params": weights}, {"params": biases, "lr": 0.1}], 0.01))
    run("clip_norm", optim.SGD(every, 0.1), clip=lambda: nn.utils.clip_grad_norm_(every, 0.5))
    run("clip_value", optim.SGD(every, 0.1), clip=lambda: nn.utils.clip_grad_value_(every, 0.05))
    run("lbfgs", optim.LBFGS(every, 0.5, max_iter=2, max_eval=99, history_size=4))
    run("muon_bf16", optim.Muon(weights, 0.02), optim.SGD(biases, 0.1))
    # Without its narrowing to bf16, whose rounding would hide small mistakes.
    with mock.patch.object(torch.Tensor, "bfloat16", lambda tensor: tensor.clone()):
        run("muon", optim.Muon(weights, 0.02), optim.SGD(biases, 0.1))
        matched = optim.Muon(weights, 0.02, nesterov=False, adjust_lr_fn="match_rms_adamw")
        run("muon_matched", matched, optim.SGD(biases, 0.1))


def warmed_cosine(optimizer: Any, warmup: int, steps: int) -> Any:
    rise = lr_scheduler.LinearLR(optimizer, 1 / warmup, total_iters=warmup - 1)
    fall = lr_scheduler.CosineAnnealingLR(optimizer, steps)
    return lr_scheduler.SequentialLR(optimizer, [rise, fall], [warmup])


def schedules() -> None:
    makers: dict[str, Callable[[Any], Any]] = {
        "linear": lambda o: lr_scheduler.LinearLR(o, 1, 0.2, 7),
        "step": lambda o: lr_scheduler.StepLR(o, 3, 0.5),
        "exponential": lambda o: lr_scheduler.ExponentialLR(o, 0.9),
        "cosine": lambda o: lr_scheduler.CosineAnnealingLR(o, 11, 0.1),
        "noam": lambda o: lr_scheduler.LambdaLR(
            o, lambda step: min((step + 1) ** -0.5, (step + 1) * 4**-1.5) / math.sqrt(16)
        ),
        "warmup": lambda o: warmed_cosine(o, 4, 8),
        "product": lambda o: lr_scheduler.ChainedScheduler(
            [lr_scheduler.StepLR(o, 3, 0.5), lr_scheduler.ExponentialLR(o, 0.9)]
        ),
        "join": lambda o: lr_scheduler.SequentialLR(
            o, [lr_scheduler.ExponentialLR(o, 0.9), lr_scheduler.StepLR(o, 3, 0.5)], [5]
        ),
    }
    for name, make in makers.items():
        optimizer = optim.SGD([torch.zeros(1)], 0.5)
        schedule = make(optimizer)
        rates = []
        for _ in range(12):
            rates.append(schedule.get_last_lr()[0])
            optimizer.step()
            schedule.step()
        keep(f"schedule/{name}", torch.tensor(rates))


def loss_curve() -> None:
    """Twenty steps of a causal transformer whose output layer is tied to its embedding."""
    layer = nn.TransformerEncoderLayer(16, 2, 32, 0, "gelu", batch_first=True, norm_first=True)
    parts = {
        "tokens": nn.Embedding(11, 16),
        "positions": nn.Embedding(8, 16),
        "stack": nn.TransformerEncoder(layer, 2, nn.LayerNorm(16), enable_nested_tensor=False),
        "head": nn.Linear(16, 11, bias=False),
    }
    parts["head"].weight = parts["tokens"].weight
    model = nn.ModuleDict(parts)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
        parts["tokens"].weight *= 0.4
    for key, tensor in model.state_dict().items():
        keep(f"curve/w.{key}", tensor)
    model.double()
    text = (torch.randint(11, (20, 8, 1)) + torch.arange(9)) % 11
    keep("curve/x0", text.to(torch.uint8))
    optimizer = optim.AdamW(model.parameters(), 1.5e-2, weight_decay=0.1)
    schedule = warmed_cosine(optimizer, 4, 16)
    future = torch.ones(8, 8, dtype=torch.bool).triu(1)
    curve = []
    for batch in text:
        hidden = parts["tokens"](batch[:, :-1]) + parts["positions"].weight
        logits = parts["head"](parts["stack"](hidden, future))
        error = F.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        error.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        curve.append(error)
    keep("curve/y", torch.stack(curve))
