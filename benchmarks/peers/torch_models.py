"""The models in PyTorch, each in the fastest form that it has without a change of precision."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from peers import networks
from peers.arrays import seeded_weight
from peers.serve import Message, Work

Compiler = Callable[[Any], Any] | None


def compiled(function: Any, compiler: Compiler) -> Any:
    return compiler(function) if compiler else function


def in_fastest_layout(network: Any, x: Tensor) -> tuple[Any, Tensor]:
    if x.dim() != 4:
        return network, x
    layout = torch.channels_last
    return network.to(memory_format=layout), x.contiguous(memory_format=layout)


def inference(network: Any, compiler: Compiler, x: Tensor) -> Work:
    if not compiler and any(isinstance(each, torch.nn.BatchNorm2d) for each in network.modules()):
        network = torch.fx.experimental.optimization.fuse(network, inplace=True)
    network, x = in_fastest_layout(network, x)
    forward = compiled(network, compiler)
    return Work(lambda: [forward(x)])


def training(network: Any, dtype: Any, compiler: Compiler, x: Tensor) -> Work:
    """In a narrow `dtype`, the weights stay f32."""
    network, x = in_fastest_layout(network, x)
    optimizer = torch.optim.SGD(network.parameters(), 1e-4, momentum=0.9, fused=True)

    def loss_of(x: Tensor) -> Any:
        with torch.autocast(x.device.type, dtype, enabled=dtype != torch.float32):
            return network(x).float().square().mean()

    forward = compiled(loss_of, compiler)

    def step() -> list[Tensor]:
        optimizer.zero_grad()
        loss = forward(x)
        loss.backward()
        optimizer.step()
        return [loss.detach()]

    return Work(step)


def network_work(build: Any, folder: Path, compiler: Compiler, x: Tensor) -> Work:
    tensors = safetensors.torch.load_file(folder / "model.safetensors", device=str(x.device))
    return inference(networks.restore(build, tensors), compiler, x)


def gpt2_forward(model: Any, compiler: Compiler, tokens: Tensor) -> Work:
    forward = compiled(lambda x: model(x, use_cache=False).logits, compiler)
    return Work(lambda: [forward(tokens)])


def gpt2_backward(model: Any, compiler: Compiler, tokens: Tensor, targets: Tensor) -> Work:
    def loss_of(x: Tensor, y: Tensor) -> Any:
        return functional.cross_entropy(model(x, use_cache=False).logits.flatten(0, 1), y.flatten())

    forward, weights = compiled(loss_of, compiler), list(model.parameters())

    def call() -> list[Tensor]:
        loss = forward(tokens, targets)
        return [loss.detach(), *torch.autograd.grad(loss, weights)]

    return Work(call)


def gpt2_decode(model: Any, compiler: Compiler, prompt: Tensor, following: Tensor) -> Work:
    import transformers

    def extend(tokens: Tensor, positions: Tensor, cache: Any) -> Any:
        return model(
            tokens, past_key_values=cache, cache_position=positions, logits_to_keep=1
        ).logits[0, -1]

    step = compiled(extend, compiler)
    positions = torch.arange(len(prompt) + len(following), device=prompt.device)
    steps = [
        (token.view(1, 1).clone(), position.view(1).clone())
        for token, position in zip(following, positions[len(prompt) :], strict=True)
    ]
    # A growing cache would make torch.compile compile again at each step.
    fixed_cache = transformers.StaticCache(config=model.config, max_cache_len=len(positions))

    def generate(count: int) -> list[Tensor]:
        fixed_cache.reset()
        cache = fixed_cache if compiler else transformers.DynamicCache(config=model.config)
        logits = extend(prompt[None], positions[: len(prompt)], cache)
        for token, position in steps[:count]:
            logits.argmax().item()
            logits = step(token, position, cache)
        return [logits]

    return Work(lambda: generate(len(steps)), lambda: generate(1))


def mlp_step(compiler: Compiler, x: Tensor, labels: Tensor) -> Work:
    shapes = {"hidden": (128, 784), "hidden.bias": (128,), "out": (10, 128), "out.bias": (10,)}
    weights = [torch.from_numpy(seeded_weight(*item)).to(x) for item in shapes.items()]

    def loss_of(w: list[Tensor], x: Tensor, labels: Tensor) -> Any:
        hidden = functional.linear(x, w[0], w[1]).relu()
        return functional.cross_entropy(functional.linear(hidden, w[2], w[3]), labels)

    if not compiler:
        optimizer = torch.optim.Adam([w.requires_grad_() for w in weights], fused=True)

        def eager_step() -> list[Tensor]:
            optimizer.zero_grad()
            loss = loss_of(weights, x, labels)
            loss.backward()
            optimizer.step()
            return [loss.detach()]

        return Work(eager_step)

    means, squares = ([torch.zeros_like(w) for w in weights] for _ in range(2))
    count = torch.zeros((), device=x.device)
    for tensor in [*weights, *means, *squares, count]:
        torch._dynamo.mark_static_address(tensor)

    # Written out, since torch.optim would split the step into three graphs.
    def whole_step(x: Tensor, labels: Tensor) -> list[Tensor]:
        gradients, loss = torch.func.grad_and_value(loss_of)(weights, x, labels)
        count.add_(1)
        for w, g, m, v in zip(weights, gradients, means, squares, strict=True):
            m.lerp_(g, 0.1)
            v.lerp_(g * g, 0.001)
            w.sub_(1e-3 / (1 - 0.9**count) * m / ((v / (1 - 0.999**count)).sqrt() + 1e-8))
        return [loss]

    step = compiler(whole_step)
    return Work(lambda: step(x, labels))


GPT2: dict[str, Callable[..., Work]] = {
    "gpt2_forward": gpt2_forward,
    "gpt2_backward": gpt2_backward,
    "gpt2_decode": gpt2_decode,
}


def loader(
    request: Message, dtype: Any, is_compiled: bool, inputs: list[Tensor]
) -> Callable[[], Work]:
    """Does the imports, and gives what loads the model. Only that is timed."""
    name, folder, device = request["name"], Path(request["folder"]), inputs[0].device
    is_trained = name in ("gpt2_backward", "mlp_step") or request.get("use") == "training"
    compiler: Compiler = None
    if is_compiled:
        importlib.import_module("torch._inductor.compile_fx")
        # Freezing folds and packs the weights, so it is for inference only.
        torch._inductor.config.freezing = not is_trained
        mode = "reduce-overhead" if device.type == "cuda" else "default"
        compiler = torch.compile(mode=mode, dynamic=False)

    if name == "mlp_step":
        importlib.import_module("torch._dynamo")
        return lambda: mlp_step(compiler, *inputs)
    importlib.import_module("torch.fx.experimental.optimization")
    if "use" in request:
        from peers.architectures import network_of

        network = network_of(name, is_trained).to(device)
        if is_trained:
            return lambda: training(network, dtype, compiler, *inputs)
        return lambda: inference(network.to(dtype), compiler, *inputs)
    if name not in GPT2:
        build = networks.factory(folder.name.split("-")[0])
        return lambda: network_work(build, folder, compiler, *inputs)

    from transformers import GPT2LMHeadModel

    def load() -> Work:
        # The same function as the default one, but as a single operation.
        model = GPT2LMHeadModel.from_pretrained(
            folder, dtype=dtype, activation_function="gelu_pytorch_tanh"
        )
        return GPT2[name](model.to(device).eval(), compiler, *inputs)

    return load
