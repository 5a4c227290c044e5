"""A seeded GPT-2 as safetensors, ONNX and GGUF."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper

from peers.arrays import seeded_weight

VOCABULARY, POSITIONS, WIDTH, HEADS, LAYERS = 50257, 1024, 768, 12, 12
# The layers of a block: the published name, llama.cpp's, and the shape of the weight.
BLOCK = [
    ("ln_1", "attn_norm", (WIDTH,)),
    ("attn.c_attn", "attn_qkv", (WIDTH, 3 * WIDTH)),
    ("attn.c_proj", "attn_output", (WIDTH, WIDTH)),
    ("ln_2", "ffn_norm", (WIDTH,)),
    ("mlp.c_fc", "ffn_up", (WIDTH, 4 * WIDTH)),
    ("mlp.c_proj", "ffn_down", (4 * WIDTH, WIDTH)),
]


def weight_table() -> list[tuple[str, str, tuple[int, ...]]]:
    layers = [(f"h.{i}.{a}", f"blk.{i}.{b}", shape) for i in range(LAYERS) for a, b, shape in BLOCK]
    table: list[tuple[str, str, tuple[int, ...]]] = [
        ("wte.weight", "token_embd.weight", (VOCABULARY, WIDTH)),
        ("wpe.weight", "position_embd.weight", (POSITIONS, WIDTH)),
    ]
    for name, llama_name, shape in [*layers, ("ln_f", "output_norm", (WIDTH,))]:
        table.append((f"{name}.weight", f"{llama_name}.weight", shape))
        table.append((f"{name}.bias", f"{llama_name}.bias", shape[-1:]))
    return table


def write_weights(folder: Path) -> None:
    weights = {name: seeded_weight(name, shape) for name, _, shape in weight_table()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"}))


def stored_tensors(file: Path) -> list[Any]:
    """Initializers whose external data is the safetensors file."""
    with file.open("rb") as stream:
        header_bytes = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(header_bytes))
    tensors = []
    for name, _, shape in weight_table():
        begin, end = header[name]["data_offsets"]
        tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": file.name, "offset": 8 + header_bytes + begin, "length": end - begin}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        tensors.append(tensor)
    return tensors


def onnx_model(weights: list[Any], has_cache: bool) -> Any:
    """With ONNX Runtime's own fused operators, which it does not find in an exported graph."""
    nodes: list[Any] = []
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT32, [1, "length"])
        for name in ("tokens", "positions")
    ]
    outputs: list[Any] = []

    def add(op: str, *operands: str, more: tuple[str, ...] = (), **attributes: Any) -> str:
        domain, _, op = op.rpartition(":")
        result = f"value{len(nodes)}"
        nodes.append(helper.make_node(op, operands, [result, *more], domain=domain, **attributes))
        return result

    def norm(x: str, name: str) -> str:
        return add("LayerNormalization", x, f"{name}.weight", f"{name}.bias", epsilon=1e-5)

    def project(x: str, name: str) -> str:
        return add("Add", add("MatMul", x, f"{name}.weight"), f"{name}.bias")

    def attend(x: str, name: str, layer: int) -> str:
        if not has_cache:
            operands = (x, f"{name}.weight", f"{name}.bias")
            return add("com.microsoft:Attention", *operands, num_heads=HEADS, unidirectional=1)
        past, present = ((f"{age}_keys{layer}", f"{age}_values{layer}") for age in ("old", "new"))
        shape = [1, HEADS, "capacity", WIDTH // HEADS]
        inputs.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT, shape) for n in past)
        outputs.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT, shape) for n in present)
        return add(
            "com.microsoft:GroupQueryAttention",
            *(project(x, name), "", "", *past, "last", "total"),
            more=present,
            num_heads=HEADS,
            kv_num_heads=HEADS,
        )

    x = add("Add", add("Gather", "wte.weight", "tokens"), add("Gather", "wpe.weight", "positions"))
    for i in range(LAYERS):
        mixed = attend(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn", i)
        x = add("Add", x, project(mixed, f"h.{i}.attn.c_proj"))
        inner = add("MatMul", norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc.weight")
        inner = add("com.microsoft:FastGelu", inner, f"h.{i}.mlp.c_fc.bias")
        x = add("Add", x, project(inner, f"h.{i}.mlp.c_proj"))
    if has_cache:
        inputs.append(helper.make_tensor_value_info("last", TensorProto.INT32, [1]))
        inputs.append(helper.make_tensor_value_info("total", TensorProto.INT32, []))
        x = add("Gather", x, add("Constant", value_int=-1), axis=1)
    logits = add("com.microsoft:FusedMatMul", norm(x, "ln_f"), "wte.weight", transB=1)
    outputs.insert(0, helper.make_tensor_value_info(logits, TensorProto.FLOAT, None))
    return helper.make_model(
        helper.make_graph(nodes, "gpt2", inputs, outputs, weights),
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)],
        ir_version=10,
    )


def write_onnx(folder: Path) -> None:
    weights = stored_tensors(folder / "model.safetensors")
    onnx.save(onnx_model(weights, has_cache=False), folder / "forward.onnx")
    onnx.save(onnx_model(weights, has_cache=True), folder / "decode.onnx")


def write_gguf(folder: Path) -> None:
    # Only llama.cpp needs it.
    import gguf

    """Every matrix that is multiplied by is quantized, the output layer too."""
    kinds = gguf.GGMLQuantizationType
    for variant, kind in {"base": kinds.F32, "int8": kinds.Q8_0, "int4": kinds.Q4_0}.items():
        writer = gguf.GGUFWriter(folder / f"{variant}.gguf", "gpt2")
        writer.add_context_length(POSITIONS)
        writer.add_embedding_length(WIDTH)
        writer.add_feed_forward_length(4 * WIDTH)
        writer.add_head_count(HEADS)
        writer.add_block_count(LAYERS)
        writer.add_layer_norm_eps(1e-5)
        writer.add_vocab_size(VOCABULARY)
        writer.add_tokenizer_model("none")
        for name, llama_name, shape in weight_table():
            weight = seeded_weight(name, shape)
            if len(shape) == 1 or name == "wpe.weight":
                writer.add_tensor(llama_name, weight)
                continue
            rows = weight if name == "wte.weight" else np.ascontiguousarray(weight.T)
            writer.add_tensor(llama_name, gguf.quantize(rows, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
