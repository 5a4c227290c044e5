"""Makes the forms in which models are published, with ONNX Runtime's own tools.

FOLDER gets MODEL-VARIANT.onnx, and the inputs of all a model's variants as MODEL.npz. MiniLM is the
published one. The convolutional networks have seeded weights.
"""

import argparse
import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

sys.path.insert(0, str(Path(__file__).parents[1]))

Inputs = dict[str, Any]
# Takes the f32 file, the file to write, and samples of the inputs.
Maker = Callable[[Path, Path, list[Inputs]], None]

MINILM = "Xenova/all-MiniLM-L6-v2"
TOKENS = 128


def published(name: str, target: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(MINILM, f"onnx/{name}.onnx"), target)


def export(model: str, target: Path) -> None:
    if model == "minilm":
        published("model", target)
        return
    import torch

    from peers import networks

    example = (torch.zeros(1, 3, 224, 224),)
    network = networks.seeded(networks.factory(model))
    torch.onnx.export(network, example, target, input_names=["x"], dynamo=False)


def samples(model: str) -> Iterator[Inputs]:
    numbers = np.random.default_rng(0)
    while True:
        if model != "minilm":
            yield {"x": numbers.standard_normal((1, 3, 224, 224), np.float32)}
            continue
        mask = (np.arange(TOKENS) < TOKENS - 8).astype(np.int64)[None]
        ids = numbers.integers(1000, 20000, mask.shape) * mask
        yield {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def dynamic(weights: Any, source: Path, target: Path, _: list[Inputs]) -> None:
    # ONNX cannot infer the types of what ONNX Runtime's own operators give.
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, target, weight_type=weights, extra_options=options)


def static(form: Any, source: Path, target: Path, calibration: list[Inputs]) -> None:
    remaining = iter(calibration)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Inputs | None:
            return next(remaining, None)

    # The least f32 in an attention mask would leave no precision for the scores beside it.
    is_text = "attention_mask" in calibration[0]
    model = onnx.load(source)
    # Scales for each channel came with opset 13.
    quantization.quantize_static(
        onnx.version_converter.convert_version(model, max(model.opset_import[0].version, 14)),
        target,
        Reader(),
        quant_format=form,
        per_channel=True,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
        op_types_to_quantize=["MatMul"] if is_text else None,
    )


def optimized(level: int, source: Path, target: Path, _: list[Inputs]) -> None:
    """Optimum's levels: general passes, fused layers, an approximate GELU, and f16."""
    from onnxruntime.transformers import fusion_options, optimizer

    options = fusion_options.FusionOptions("bert")
    options.enable_gelu_approximation = level >= 3
    model = optimizer.optimize_model(
        str(source),
        num_heads=12,
        hidden_size=384,
        optimization_options=options,
        opt_level=min(level, 2),
        only_onnxruntime=level == 1,
    )
    if level == 4:
        model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(target))


def halved(source: Path, target: Path, _: list[Inputs]) -> None:
    from onnxruntime.transformers import onnx_model

    model = onnx_model.OnnxModel(onnx.load(source))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(target))


def four_bits(level: int | None, source: Path, target: Path, _: list[Inputs]) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=level
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def normal_floats(source: Path, target: Path, _: list[Inputs]) -> None:
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantizer = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def chained(first: Maker, second: Maker, source: Path, target: Path, given: list[Inputs]) -> None:
    first(source, target, given)
    second(target, target, given)


STATIC: dict[str, Maker] = {
    "qdq": partial(static, QuantFormat.QDQ),
    "qoperator": partial(static, QuantFormat.QOperator),
}
CONVOLUTIONAL: dict[str, Maker] = {
    **STATIC,
    "dynamic": partial(dynamic, QuantType.QUInt8),
    "f16": halved,
}
VARIANTS: dict[str, dict[str, Maker]] = {
    "resnet18": CONVOLUTIONAL,
    "mobilenet_v2": CONVOLUTIONAL,
    "minilm": {
        "published": lambda _source, target, _samples: published("model_quantized", target),
        "int8": partial(dynamic, QuantType.QInt8),
        "uint8": partial(dynamic, QuantType.QUInt8),
        **STATIC,
        **{f"o{level}": partial(optimized, level) for level in (1, 2, 3, 4)},
        "o2int8": partial(chained, partial(optimized, 2), partial(dynamic, QuantType.QInt8)),
        "q4": partial(four_bits, None),
        "q4f16": partial(chained, partial(four_bits, None), halved),
        "q4int8": partial(four_bits, 4),
        "bnb4": normal_floats,
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="files that it has already are kept")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    for model, makers in VARIANTS.items():
        drawn = samples(model)
        np.savez(folder / f"{model}.npz", **next(drawn))
        calibration = [next(drawn) for _ in range(4)]
        source = folder / f"{model}-f32.onnx"
        if not source.exists():
            export(model, source)
        for variant, make in makers.items():
            target = folder / f"{model}-{variant}.onnx"
            if not target.exists():
                make(source, target, calibration)
            print(target, flush=True)


if __name__ == "__main__":
    main()
