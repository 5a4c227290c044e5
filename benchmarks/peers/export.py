"""Writes one model's seeded weights in each form that an engine reads.

The name of the folder says which: "gpt2", "gpt2-gguf", or a network, a dtype and a batch size.
"""

import sys
from pathlib import Path


def narrow_filters(path: Path) -> None:
    """With ml_dtypes before 0.7, folding a batch norm leaves f32 filters in a bf16 model."""
    import onnx

    bf16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    model = onnx.load(path)
    filters = {name for node in model.graph.node if node.op_type == "Conv" for name in node.input}
    for tensor in model.graph.initializer:
        if tensor.name in filters:
            values = onnx.numpy_helper.to_array(tensor).astype(bf16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    onnx.save(model, path)


def export_network(folder: Path) -> None:
    import safetensors.torch
    import torch

    from peers import networks

    name, dtype_name, batch = folder.name.split("-")
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[dtype_name]
    network = networks.seeded(networks.factory(name)).to(dtype)
    tensors = {key: tensor.contiguous() for key, tensor in networks.save(network).items()}
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    if name == "minilm":
        example = torch.zeros(int(batch), 128, dtype=torch.int32)
    else:
        example = torch.zeros(int(batch), 3, 224, 224, dtype=dtype)
    torch.onnx.export(
        network, (example,), folder / "model.onnx", input_names=["x"], external_data=False
    )
    if dtype == torch.bfloat16:
        narrow_filters(folder / "model.onnx")


def main(folder: Path) -> None:
    from peers import gpt2_files

    if folder.name == "gpt2":
        gpt2_files.write_weights(folder)
        gpt2_files.write_onnx(folder)
    elif folder.name == "gpt2-gguf":
        gpt2_files.write_gguf(folder)
    else:
        export_network(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
