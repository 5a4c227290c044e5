"""PyTorch, eager or compiled. It uses its own fused operations wherever it has them."""

import functools
import math
import os
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from peers.serve import Message, measure, random_bits, sample_positions, seed_of, serve

DEVICE = os.environ["BENCH_DEVICE"]
IS_COMPILED = sys.argv[1] == "compile"
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def layernorm_bwd(x: Tensor, scale: Tensor, shift: Tensor, dy: Tensor) -> Any:
    _, mean, rstd = torch.native_layer_norm(x, scale.shape, scale, shift, 1e-5)
    return torch.ops.aten.native_layer_norm_backward(
        dy, x, scale.shape, mean, rstd, scale, shift, [True, True, True]
    )


def logsumexp_grad(x: Tensor) -> tuple[Tensor, Tensor]:
    rows = torch.logsumexp(x, -1, keepdim=True)
    return rows.mean(), (x - rows).exp_().div_(x.shape[0])


def adam(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    m = torch.lerp(m, g, 0.1)
    v = (0.999 * v).addcmul_(g, g, value=0.001)
    return torch.addcdiv(p, m, v.sqrt().add_(1e-8), value=-0.01), m, v


KERNELS: dict[str, Callable[..., Any]] = {
    "bias_gelu_add": lambda x, b, r: [functional.gelu(x + b) + r],
    "softmax_4096": lambda x: [x.softmax(-1)],
    "softmax_64": lambda x: [x.softmax(-1)],
    "layernorm": lambda x, scale, shift: [functional.layer_norm(x, scale.shape, scale, shift)],
    "layernorm_bwd": layernorm_bwd,
    "logsumexp_grad": logsumexp_grad,
    "adam": adam,
    "sum_columns": lambda x: [(x * x).sum(0)],
    "sum_all": lambda x: [(x * x).sum()],
    "transpose_add": lambda x, y: [x + y.T],
    "nearest_centre": lambda x, centres: [(x[:, None] - centres).abs_().sum(-1).argmin(-1)],
    "tiny_chain": lambda x: [torch.tanh(2 * x + 1) * x - 3],
    "negate": lambda x: [-x],
    "add": lambda x, y: [x + y],
    "matmul": lambda x, y: [x @ y],
}


def uniform(shape: list[int], seed: int, low: float, span: float) -> Tensor:
    bits = random_bits(torch.arange(math.prod(shape), device=DEVICE), seed, int)
    return (bits.float() * (span / 65536) + low).reshape(shape)


def describe(output: Tensor) -> Message:
    samples = output.flatten()[torch.tensor(sample_positions(output.numel()), device=DEVICE)]
    return {"shape": list(output.shape), "samples": samples.double().tolist()}


@functools.cache
def gpt2(dtype: str) -> Any:
    import transformers

    with torch.device(DEVICE):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    for name, weight in model.transformer.named_parameters():
        middle = 1.0 if weight.dim() == 1 and name.endswith(".weight") else 0.0
        weight.copy_(uniform(list(weight.shape), seed_of(name), middle - 1 / 32, 1 / 16))
    return model.to(DTYPES[dtype]).eval()


def compiled_model(function: Callable[..., Any]) -> Any:
    if not IS_COMPILED:
        return function
    mode = "reduce-overhead" if DEVICE == "cuda" else "default"
    return torch.compile(function, mode=mode, dynamic=False)


def gpt2_forward(model: Any, tokens: Tensor) -> Callable[[], Any]:
    forward = compiled_model(lambda x: model(x, use_cache=False).logits)
    return lambda: [forward(tokens)]


def gpt2_decode(model: Any, prompt: Tensor, following: Tensor) -> Callable[[], Any]:
    import transformers

    def extend(tokens: Tensor, positions: Tensor, cache: Any) -> Any:
        return model(
            tokens, past_key_values=cache, cache_position=positions, logits_to_keep=1
        ).logits[0, -1]

    step = compiled_model(extend)
    positions = torch.arange(len(prompt) + len(following), device=DEVICE)
    steps = [
        (token.view(1, 1).clone(), position.view(1).clone())
        for token, position in zip(following, positions[len(prompt) :], strict=True)
    ]
    # A growing cache would make torch.compile compile again at each step.
    fixed_cache = transformers.StaticCache(config=model.config, max_cache_len=len(positions))

    def decode() -> list[Tensor]:
        fixed_cache.reset()
        cache = fixed_cache if IS_COMPILED else transformers.DynamicCache(config=model.config)
        logits = extend(prompt[None], positions[: len(prompt)], cache)
        for token, position in steps:
            logits.argmax().item()
            logits = step(token, position, cache)
        return [logits]

    return decode


MODELS: dict[str, Callable[..., Callable[[], Any]]] = {
    "gpt2_forward": gpt2_forward,
    "gpt2_decode": gpt2_decode,
}


def answer(request: Message) -> Message:
    inputs = [
        uniform(item["shape"], index + 1, item["low"], item["span"])
        for index, item in enumerate(request["inputs"])
    ]
    if IS_COMPILED:
        # Otherwise a function that met too many shapes would quietly run eagerly.
        torch.compiler.reset()
    if request["is_model"]:
        run = MODELS[request["name"]](gpt2(request["dtype"]), *(x.long() for x in inputs))
    else:
        kernel = KERNELS[request["name"]]
        if IS_COMPILED:
            kernel = torch.compile(kernel, dynamic=False, fullgraph=True)
        run = functools.partial(kernel, *(x.to(DTYPES[request["dtype"]]) for x in inputs))

    def call() -> Any:
        outputs = run()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        return outputs

    result = measure(call, describe, request["seconds"])
    if DEVICE == "cuda":
        torch.cuda.empty_cache()
    return result


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("highest")
    torch.zeros(1, device=DEVICE)
    version = torch.__version__
    if IS_COMPILED and DEVICE == "cpu":
        from torch._inductor.cpu_vec_isa import pick_vec_isa

        if not (vectors := pick_vec_isa()):
            sys.exit("it finds no vector instructions to use, so its times would be unfair to it")
        version += f" ({vectors})"
    serve(version, answer)


if __name__ == "__main__":
    main()
