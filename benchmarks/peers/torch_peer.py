"""PyTorch, eager or compiled. It uses its own fused operations wherever it has them."""

import functools
import gc
import math
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from peers.serve import Message, Work, loaded, measure, random_bits, sample_positions, serve
from peers.torch_operations import operation_work
from peers.torch_rows import DTYPES, has_row, row_work

DEVICE = os.environ["BENCH_DEVICE"]
IS_COMPILED = sys.argv[1] == "compile"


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


def attention(is_causal: bool, query: Tensor, key: Tensor, value: Tensor, *seed: Tensor) -> Any:
    factors = [each.requires_grad_(bool(seed)) for each in (query, key, value)]
    output = functional.scaled_dot_product_attention(query, key, value, is_causal=is_causal)
    return torch.autograd.grad(output, factors, seed) if seed else [output]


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


def input_of(item: Message, seed: int, usual: torch.dtype) -> Tensor:
    positions = torch.arange(math.prod(item["shape"]), device=DEVICE)
    levels = random_bits(positions, seed, int, item["bits"]).float()
    values = (levels * (item["span"] / 2 ** item["bits"]) + item["low"]).reshape(item["shape"])
    if item["diagonal"]:
        values += item["diagonal"] * torch.eye(item["shape"][-1], device=DEVICE)
    if item["dtype"] == "bool":
        return values >= 1
    return values.to(DTYPES.get(item["dtype"], torch.int64 if item["is_index"] else usual))


def describe(output: Tensor) -> Message:
    positions = torch.tensor(sample_positions(output.numel()), dtype=torch.int64, device=DEVICE)
    samples = output.flatten()[positions]
    return {"shape": list(output.shape), "samples": samples.double().tolist()}


def kernel_work(name: str, inputs: list[Tensor]) -> Work:
    is_attention = name.startswith("attention")
    kernel = functools.partial(attention, "causal" in name) if is_attention else KERNELS[name]
    if IS_COMPILED:
        # Otherwise a function that met too many shapes would quietly run eagerly.
        torch.compiler.reset()
        kernel = torch.compile(kernel, dynamic=False, fullgraph=True)
    return Work(functools.partial(kernel, *inputs))


def finished(call: Callable[[], Any]) -> Any:
    outputs = call()
    torch.cuda.synchronize()
    return outputs


# Lasts while a case is timed, which later requests ask for.
MODE = ExitStack()


def answer(request: Message) -> Message:
    MODE.close()
    if "names" in request:
        return {"known": [name for name in request["names"] if has_row(name)]}
    dtype = DTYPES[request["dtype"]]
    inputs = [input_of(item, index + 1, dtype) for index, item in enumerate(request["inputs"])]
    if request["is_model"]:
        # Imported here, so that the kernels do not wait for it, and before the clock starts.
        from peers.torch_models import loader

        build = loader(request, dtype, IS_COMPILED, inputs)
    elif "size" in request:
        build = functools.partial(operation_work, request["name"], inputs)
    elif "is_backward" in request:
        build = functools.partial(row_work, request, inputs)
    else:
        build = functools.partial(kernel_work, request["name"], inputs)

    def load() -> Work:
        work = build()
        if DEVICE == "cpu":
            return work
        first = work.first or work.call
        return Work(functools.partial(finished, work.call), functools.partial(finished, first))

    name = request["name"]
    trains = name in ("gpt2_backward", "mlp_step") or "_bwd_" in name
    trains = trains or request.get("use") == "training"
    trains = trains or name.endswith(("_gradient", "_sgd")) or request.get("is_backward", False)
    MODE.enter_context(torch.inference_mode(not trains))
    result = measure(load, describe, request)
    if DEVICE == "cuda":
        if request["is_model"]:
            gc.collect()
        torch.cuda.empty_cache()
        if request["is_model"] and loaded:
            for _ in range(2):
                loaded[0].call()
            result["device_bytes"] = torch.cuda.memory_reserved()
    return result


def main() -> None:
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
