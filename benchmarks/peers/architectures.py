"""Networks of many kinds, with seeded weights. As a program, it writes one as an ONNX file.

The name of the folder says which: the network, the dtype, and "inference" or "training".
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor, nn

from driver.catalogue import ARCHITECTURES
from peers import networks
from peers.torch_rows import DTYPES


class Part(nn.Module):  # type: ignore[misc]
    """One of a network's outputs."""

    def __init__(self, whole: Any, key: int | str, **options: Any) -> None:
        super().__init__()
        self.whole, self.key, self.options = whole, key, options

    def forward(self, x: Tensor) -> Any:
        return self.whole(x, **self.options)[self.key]


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        def layer(inputs: int, outputs: int) -> list[Any]:
            return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU()]

        def block(inputs: int, outputs: int) -> Any:
            return nn.Sequential(*layer(inputs, outputs), *layer(outputs, outputs))

        super().__init__()
        self.down = nn.ModuleList(map(block, (3, *widths), widths))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.up = nn.ModuleList(block(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 3, 1)

    def forward(self, x: Tensor) -> Any:
        skipped = [self.down[0](x)]
        for block in self.down[1:]:
            skipped.append(block(nn.functional.max_pool2d(skipped[-1], 2)))
        x = skipped.pop()
        for widen, block in zip(self.widen, self.up, strict=True):
            x = block(torch.cat([widen(x), skipped.pop()], 1))
        return self.head(x)


def vision(name: str, **options: Any) -> Callable[[], Any]:
    return lambda: torchvision.models.get_model(name, **options)


def vit() -> Any:
    network = torchvision.models.VisionTransformer(224, 16, 6, 12, 768, 3072)
    network.heads.head.reset_parameters()
    return network


def deeplab() -> Any:
    return Part(vision("deeplabv3_mobilenet_v3_large", weights_backbone=None)(), "out")


def bert() -> Any:
    from transformers import BertConfig, BertModel

    config = BertConfig(num_hidden_layers=6, attention_probs_dropout_prob=0.0)
    return Part(BertModel(config, add_pooling_layer=False), 0)


def llama() -> Any:
    from transformers import LlamaConfig, LlamaModel

    config = LlamaConfig(
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=4,
        num_attention_heads=16,
        num_key_value_heads=4,
    )
    return Part(LlamaModel(config), 0, use_cache=False)


def whisper() -> Any:
    from transformers import WhisperConfig, WhisperModel

    return Part(WhisperModel(WhisperConfig(decoder_layers=0)).encoder, 0)


def wav2vec2() -> Any:
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    config = Wav2Vec2Config(
        num_hidden_layers=2, attention_dropout=0.0, layerdrop=0.0, mask_time_prob=0.0
    )
    network = Wav2Vec2Model(config)
    positions = network.encoder.pos_conv_embed.conv
    nn.utils.parametrize.remove_parametrizations(positions, "weight")
    return Part(network, 0)


BUILDERS: dict[str, Callable[[], Any]] = {
    "convnext_tiny": vision("convnext_tiny", layer_scale=0.1),
    "vit": vit,
    "unet": UNet,
    "bert": bert,
    "llama": llama,
    "whisper": whisper,
    "lstm": lambda: Part(nn.LSTM(512, 512, 2, batch_first=True), 0),
    "deeplab": deeplab,
    "wav2vec2": wav2vec2,
}


def network_of(name: str, is_training: bool) -> Any:
    """Nothing in it is random from call to call, so that engines can be compared."""
    network = networks.seeded(BUILDERS.get(name, vision(name)))
    for layer in network.modules():
        if isinstance(layer, nn.Dropout | torchvision.ops.StochasticDepth):
            layer.p = 0.0
    return network.train(is_training).requires_grad_(is_training)


def export(folder: Path) -> None:
    name, dtype_name, use = folder.name.split("-")
    architecture, dtype = ARCHITECTURES[name], DTYPES[dtype_name]
    network = network_of(name, use == "training").to(dtype)
    example = torch.zeros(2, *architecture.shape, dtype=dtype)
    options: dict[str, Any] = {"input_names": ["x"], "dynamo": architecture.has_attention}
    if architecture.has_attention:
        # The older exporter is much quicker, but widens half-precision attention to f32.
        options |= {"dynamic_shapes": [architecture.free_axes], "external_data": False}
    else:
        options["dynamic_axes"] = {"x": architecture.free_axes}
        options["training"] = torch.onnx.TrainingMode.PRESERVE
        options["do_constant_folding"] = use == "inference"
    example = example.int() if architecture.takes_tokens else example
    torch.onnx.export(network, (example,), folder / "model.onnx", **options)


if __name__ == "__main__":
    export(Path(sys.argv[1]))
