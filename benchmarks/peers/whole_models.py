"""Writes a model whose sizes its data decide, as an ONNX file with the one input "x".

The name of the folder says which: "piper", "ssdlite_few" or "ssdlite_many".
"""

import os
import sys
from pathlib import Path

import numpy as np

from peers.arrays import uniform

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PICTURE = (3, 300, 400)


def write_piper(file: Path) -> None:
    """The published voice, without noise, so that engines can be compared."""
    del os.environ["HF_HUB_OFFLINE"]
    import onnx
    from huggingface_hub import hf_hub_download
    from onnx import TensorProto, helper, numpy_helper

    model = onnx.load(hf_hub_download("rhasspy/piper-voices", VOICE))
    graph = model.graph
    del graph.input[:]
    graph.input.append(helper.make_tensor_value_info("x", TensorProto.INT32, [1, "phonemes"]))
    graph.initializer.append(numpy_helper.from_array(np.array([0, 1, 0], np.float32), "scales"))
    graph.node.insert(0, helper.make_node("Cast", ["x"], ["input"], to=TensorProto.INT64))
    graph.node.insert(0, helper.make_node("Shape", ["x"], ["input_lengths"], start=1))
    onnx.save(model, file)


def write_ssdlite(file: Path, has_few_boxes: bool) -> None:
    """With seeded weights. At torchvision's own threshold, every anchor is a candidate."""
    import torch
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    torch.manual_seed(0)
    model = ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None).eval()
    pictures = [torch.from_numpy(uniform(PICTURE, seed, 0.0, 1.0)) for seed in range(1, 9)]
    # Without statistics that suit the weights, all scores would be equal.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        model(pictures)
        scores = model.eval()(pictures[:1])[0]["scores"]
    if has_few_boxes:
        model.score_thresh = float(scores[9:11].mean())
    axes = {"x": {1: "height", 2: "width"}}
    torch.onnx.export(
        model, (pictures[:1],), file, input_names=["x"], dynamic_axes=axes, dynamo=False
    )


def main(folder: Path) -> None:
    if folder.name == "piper":
        write_piper(folder / "model.onnx")
    else:
        write_ssdlite(folder / "model.onnx", folder.name == "ssdlite_few")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
