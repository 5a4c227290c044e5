"""The networks that PyTorch defines, and that the other engines read as ONNX."""

from collections.abc import Callable
from typing import Any

import torch


def factory(name: str) -> Callable[[], Any]:
    """Imports what the network needs, so that a call of the result only builds it."""
    if name != "minilm":
        import torchvision

        build: Callable[[], Any] = torchvision.models.get_model_builder(name)
        return build

    from transformers import BertConfig, BertModel

    config = BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )

    class Encoder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.bert = BertModel(config, add_pooling_layer=False)

        def forward(self, tokens: torch.Tensor) -> Any:
            return self.bert(tokens).last_hidden_state

    return Encoder


def seeded(build: Callable[[], Any]) -> Any:
    """With weights that keep the signal's size from layer to layer, and no bias of zero."""
    torch.manual_seed(0)
    network = build().eval().requires_grad_(False)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_uniform_(layer.weight)
        if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.LayerNorm):
            layer.weight.uniform_(0.75, 1.0)
        if isinstance(getattr(layer, "bias", None), torch.Tensor):
            layer.bias.uniform_(-0.1, 0.1)
    return network


def save(network: Any) -> dict[str, torch.Tensor]:
    """Unlike a state dict, it has every buffer, so that `restore` need initialize nothing."""
    return {name: t.data for name, t in [*network.named_parameters(), *network.named_buffers()]}


def restore(build: Callable[[], Any], tensors: dict[str, torch.Tensor]) -> Any:
    with torch.device("meta"):
        network = build()
    for name, tensor in tensors.items():
        path, _, member = name.rpartition(".")
        layer = network.get_submodule(path)
        is_parameter = isinstance(getattr(layer, member), torch.nn.Parameter)
        setattr(layer, member, torch.nn.Parameter(tensor, False) if is_parameter else tensor)
    return network.eval()
