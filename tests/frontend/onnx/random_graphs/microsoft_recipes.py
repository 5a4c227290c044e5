"""Each recipe adds an operator of ONNX Runtime's own domain."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from builder import Builder, Extent, Value, in_trial, per_trial

BYTES = (np.uint8, np.int8)
INT4, UINT4 = map(
    onnx.helper.tensor_dtype_to_np_dtype, (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)
)


def add(b: Builder, op: str, *operands: Value | None, outputs: int = 1, **attributes: Any) -> Value:
    for operand in operands:
        if operand is not None:
            b.keep_filled(operand)
    return b.add_all(op, operands, outputs, False, domain="com.microsoft", **attributes)[0]


def maybe(b: Builder, value: Value) -> Value | None:
    return value if b.flag() else None


def codes(b: Builder, *shape: int) -> Value:
    return b.constant(b.numbers.integers(0, 256, shape), np.uint8)


def scales(b: Builder, *shape: int) -> Value:
    """Powers of two, so that both sides round alike."""
    return b.constant(2.0 ** b.numbers.integers(-6, -3, shape), np.float32)


def zero_points(b: Builder, dtype: Any, *shape: int) -> Value:
    return b.constant(2 * b.numbers.integers(0, 5, shape), dtype)


def quantized(b: Builder, shape: list[Extent], dtype: Any) -> list[Value]:
    return [b.input(shape, dtype), scales(b), zero_points(b, dtype)]


def added(first: Extent, second: Extent) -> Extent:
    return per_trial([in_trial(first, t) + in_trial(second, t) for t in range(4)])


def counts_to(b: Builder, shape: list[Extent], most: Extent, least: int = 1) -> Value:
    def fill(sizes: list[int], trial: int) -> Any:
        return b.numbers.integers(least, max(in_trial(most, trial), least) + 1, sizes)

    return b.input(shape, np.int32, fill)


def key_mask(b: Builder, batch: Extent, queries: Extent, keys: Extent) -> Value | None:
    """Any form that both sides take, or none."""

    def flags(sizes: list[int], _: int) -> Any:
        return b.numbers.integers(0, 2, sizes) | (np.arange(sizes[-1]) == 0)

    if isinstance(batch, int) and not b.between(0, 3):
        # Where each row's keys end, and then where they start.
        def bounds(_: list[int], trial: int) -> Any:
            return [in_trial(keys, trial)] * batch + b.several(batch, 0, 1)

        return b.input([2 * batch], np.int32, bounds)
    form = b.between(0, 3)
    if form < 2:
        return counts_to(b, [batch], keys) if form else None
    return b.input([batch, keys] if form == 2 else [batch, queries, keys], np.int32, flags)


def gelu(b: Builder) -> None:
    x, op = b.input([b.extent(), 4]), b.word("Gelu BiasGelu FastGelu QuickGelu")
    bias = b.weight(4) if op == "BiasGelu" or (op == "FastGelu" and b.flag()) else None
    add(b, op, x, bias, **(b.since(1, alpha=1.25) if op == "QuickGelu" else {}))


def fused_product(b: Builder) -> None:
    batch, rows, depth, columns = (b.extent(4) for _ in range(4))
    chosen: dict[str, Any] = b.since(1, alpha=0.5)
    operands = []
    for side, shape in (("A", [rows, depth]), ("B", [depth, columns])):
        flips, rows_first = chosen["trans" + side], chosen["transBatch" + side] = b.several(2, 0, 1)
        shape = shape[:: -1 if flips else 1]
        operands.append(b.input([shape[0], batch, shape[1]] if rows_first else [batch, *shape]))
    if chosen["transBatchA"] or chosen["transBatchB"]:
        add(b, "FusedMatMul", *operands, **chosen)
        return
    plain = {name: value for name, value in chosen.items() if "Batch" not in name}
    add(b, b.word("FusedMatMul TransposeMatMul"), *operands, **plain)


def fused_layer(b: Builder) -> None:
    name, values = b.pick(
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.25]),
        ("HardSigmoid", [0.3, 0.4]),
    )
    if b.flag():
        named = dict(zip(("activation_alpha", "activation_beta"), values, strict=False))
        x = b.input([b.extent(), 3])
        add(b, "FusedGemm", x, b.weight(2, 3), b.weight(2), transB=1, activation=name, **named)
        return
    name, values = b.pick((name, values), (name, values), ("Clip", [-0.5, 2.0]))
    x = b.input([b.extent(2), 2, b.extent(), 4])
    chosen = {"activation": name, "pads": [1] * 4} | (
        {"activation_params": values} if values else {}
    )
    operands = [x, b.weight(2, 2, 3, 3), b.weight(2), maybe(b, b.input(x.shape))]
    add(b, "FusedConv", *operands, **chosen)


def skip_norm(b: Builder) -> None:
    x = b.input([b.extent(3), b.extent(), 8])
    skip, chosen = b.input(b.pick(x.shape, [1, *x.shape[1:]], x.shape[1:])), b.since(1, epsilon=0.1)
    if not b.between(0, 3):
        b.keep_filled(x)
        b.rounded("SimplifiedLayerNormalization", x, b.weight(8), **chosen)
        return
    op, shifts = b.pick(("SkipLayerNormalization", 2), ("SkipSimplifiedLayerNormalization", 1))
    biases = [maybe(b, b.weight(8)) for _ in range(shifts)]
    add(b, op, x, skip, b.weight(8), *biases, outputs=4, **chosen)
    # Only training wants the statistics.
    b.nodes[-1].output[1:3] = ["", ""]
    del b.results[-3:-1]


def embedding_norm(b: Builder) -> None:
    shape, has_segments = [b.extent(3), b.extent()], b.flag()
    ids = [counts_to(b, shape, 5, 0), counts_to(b, shape, 1, 0) if has_segments else None]
    mask = maybe(b, counts_to(b, shape, 1, 0))
    sizes = [(6, 8), (7, 8), (2, 8) if has_segments else None, (8,), (8,)]
    if b.flag():
        tables = [size and b.weight(*size) for size in sizes]
        positions = maybe(b, counts_to(b, shape, 6, 0))
        add(b, "EmbedLayerNormalization", *ids, *tables, mask, positions, outputs=3)
        return
    tables = [size and codes(b, *size) for size in sizes]
    factors = [size and scales(b) for size in sizes]
    zeros = [size and zero_points(b, np.uint8) for size in sizes]
    add(b, "QEmbedLayerNormalization", *ids, *tables, mask, *factors, *zeros, outputs=2)


def self_attention(b: Builder) -> None:
    batch, length, earlier = b.extent(3), b.extent(), b.pick(0, b.extent(3))
    keys = added(length, earlier)
    past = b.input([2, batch, 2, earlier, 2]) if earlier else None
    mask, outputs = key_mask(b, batch, length, keys), 2 if earlier else 1
    chosen = b.since(1, unidirectional=1, scale=0.25, mask_filter_value=-1e4)
    chosen |= {"num_heads": 2, "outputs": outputs}
    if b.flag():
        x, scale, zero = quantized(b, [batch, length, 5], np.uint8)
        dtype, each = b.pick(*BYTES), b.pick([], [12])
        operands = [x, b.weight(5, 12, dtype=dtype), b.weight(12), scale, scales(b, *each), mask]
        add(b, "QAttention", *operands, zero, zero_points(b, dtype, *each), past, **chosen)
        return
    widths = [4, 4, 4 if earlier else b.pick(4, 6)]
    bias = maybe(b, b.input([b.pick(batch, 1), b.pick(2, 1), length, keys]))
    weights = [b.weight(5, sum(widths)), b.weight(sum(widths))]
    x = b.input([batch, length, 5])
    add(b, "Attention", x, *weights, mask, past, bias, qkv_hidden_sizes=widths, **chosen)


def multi_head_attention(b: Builder) -> None:
    batch, length, earlier = b.extent(3), b.extent(), b.pick(0, b.extent(3))
    chosen = b.since(1, unidirectional=1, scale=0.25)
    new = length if earlier or "unidirectional" in chosen else b.extent()
    keys, is_cached = added(new, earlier), not earlier and not b.between(0, 3)
    pair = [b.input([batch, 2, new, 3] if is_cached else [batch, new, 6]) for _ in range(2)]
    past = [b.input([batch, 2, earlier, 3]) if earlier else None for _ in range(2)]
    bias = maybe(b, b.input([b.pick(batch, 1), b.pick(2, 1), length, keys]))
    operands = [b.input([batch, length, 6]), *pair, maybe(b, b.weight(18))]
    operands += [key_mask(b, batch, length, keys), bias, *past]
    add(b, "MultiHeadAttention", *operands, outputs=3 if earlier else 1, num_heads=2, **chosen)


def grouped_attention(b: Builder) -> None:
    """A first prompt, a step for rows of several lengths, or a further prompt for one row."""
    batch, length, earlier = b.pick(
        (b.extent(2), b.extent(4), 0), (b.extent(3), 1, b.extent(4)), (1, b.extent(3), b.extent(3))
    )
    total = added(length, earlier)
    is_ragged = length == 1 and b.flag()

    def last_keys(sizes: list[int], trial: int) -> Any:
        last = max(in_trial(total, trial) - 1, 0)
        return b.numbers.integers(0 if is_ragged else last, last + 1, sizes)

    widths = b.pick([64, 32, 32], [128])
    operands: list[Value | None] = [b.input([batch, length, width]) for width in widths]
    operands += [None] * (3 - len(widths))
    held = b.pick(earlier, earlier, 9)
    operands += [b.input([batch, 2, held, 16]) if earlier else None for _ in range(2)]
    operands += [b.input([batch], np.int32, last_keys)]
    operands += [b.input([], np.int32, lambda _, trial: in_trial(total, trial))]
    chosen = b.pick(b.since(1, local_window_size=2), b.since(1, causal=0))
    chosen |= b.since(1, do_rotary=1, rotary_interleaved=1, scale=0.125, softcap=2.0)
    chosen |= {"smooth_softmax": b.pick(0, 0, 1), "num_heads": 4, "kv_num_heads": 2}
    operands += [b.weight(12, 8) if "do_rotary" in chosen else None for _ in range(2)]
    positions = b.input([batch, length], np.int64, lambda sizes, _: b.numbers.integers(0, 4, sizes))
    operands += [maybe(b, positions) if "do_rotary" in chosen else None]
    operands += [maybe(b, b.input([batch, b.pick(4, 1), length, total])), maybe(b, b.weight(4))]
    add(b, "GroupQueryAttention", *operands, outputs=3, **chosen)


def rotary(b: Builder) -> None:
    batch, length, chosen = b.extent(3), b.extent(), b.since(1, interleaved=1)
    pairs = b.pick(4, 2)
    if pairs < 4:
        chosen |= {"num_heads": 3, "rotary_embedding_dim": 2 * pairs}
    x = b.input(b.pick([batch, length, 24], [batch, 3, length, 8]))
    shape = b.pick([batch, length], [1])
    positions = b.input(shape, np.int64, lambda sizes, _: b.numbers.integers(0, 4, sizes))
    add(b, "RotaryEmbedding", x, positions, b.weight(12, pairs), b.weight(12, pairs), **chosen)


def block_product(b: Builder) -> None:
    bits, block, rows = b.pick(2, 4, 4, 8), b.pick(16, 32, 64, 128), b.between(1, 5)
    blocks = b.between(1, 3)
    depth = blocks * block - b.pick(0, b.between(0, block - 1))
    zeros = b.pick(None, codes(b, rows, -(-blocks * bits // 8)), b.weight(rows, blocks))
    groups = b.constant(b.numbers.permutation(depth) // block, np.int32)
    operands: list[Value | None] = [b.input([*b.pick([], [2]), b.extent(3), depth])]
    operands += [codes(b, rows, blocks, block * bits // 8), scales(b, rows, blocks), zeros]
    # Beside groups, ONNX Runtime overlooks packed zero points.
    may_group = bits == 4 and (zeros is None or zeros.dtype != np.uint8)
    operands += [maybe(b, groups) if may_group else None, maybe(b, b.weight(rows))]
    add(b, "MatMulNBits", *operands, K=depth, N=rows, bits=bits, block_size=block)


def codebook_product(b: Builder) -> None:
    rows, depth, block = b.between(1, 5), b.between(1, 40), b.pick(16, 32)
    operands = [b.input([b.extent(3), depth]), codes(b, -(-rows * depth // 2))]
    operands += [b.weight(-(-rows * depth // block))]
    add(b, "MatMulBnb4", *operands, K=depth, N=rows, block_size=block, quant_type=b.flag())


def block_gather(b: Builder) -> None:
    dtype = b.pick(np.uint8, INT4, UINT4)
    is_bytes = dtype is np.uint8
    bits = b.pick(2, 4, 8) if is_bytes else 4
    shape = [*b.several(b.between(1, 2), 2, 20), b.pick(16, 48) if is_bytes else b.between(3, 40)]
    axis, blocked = (0, len(shape) - 1) if is_bytes else b.several(2, 0, len(shape) - 1)
    blocks = [-(-size // 16) if i == blocked else size for i, size in enumerate(shape)]

    def stored(sizes: list[int]) -> Value:
        if is_bytes:
            return codes(b, *sizes[:-1], -(-sizes[-1] * bits // 8))
        return b.constant(b.numbers.integers(0, 16, sizes) - 8 * (dtype == INT4), dtype)

    limit = shape[axis] + 2
    indices = b.input([b.extent(3), 2], np.int64, lambda s, _: b.numbers.integers(-limit, limit, s))
    operands = [stored(shape), indices, scales(b, *blocks), maybe(b, stored(blocks))]
    chosen = {"bits": bits, "block_size": 16, "gather_axis": axis, "quantize_axis": blocked}
    add(b, "GatherBlockQuantized", *operands, **chosen)


def integer_product(b: Builder) -> None:
    rows, dtype, each, flips = b.extent(), b.pick(*BYTES), b.pick([], [3]), b.several(2, 0, 1)
    scale, zero, bias = scales(b, *each), zero_points(b, dtype, *each), maybe(b, b.weight(3))
    op = b.word("QGemm DynamicQuantizeMatMul MatMulIntegerToFloat")
    if op == "QGemm":
        x = quantized(b, [rows, 5][:: -1 if flips[0] else 1], np.uint8)
        weight = b.weight(*[5, 3][:: -1 if flips[1] else 1], dtype=dtype)
        result = b.pick([], [scales(b), zero_points(b, np.uint8)])
        operands = [*x, weight, scale, zero, maybe(b, b.weight(3, dtype=np.int32)), *result]
        add(b, op, *operands, transA=flips[0], transB=flips[1], **b.since(1, alpha=0.5))
        return
    weight = b.weight(5, 3, dtype=dtype)
    if op == "DynamicQuantizeMatMul":
        add(b, op, irregular(b, [2, rows, 5]), weight, scale, zero, bias)
        return
    x = quantized(b, [2, rows, 5], np.uint8)
    add(b, op, x[0], weight, x[1], scale, maybe(b, x[2]), zero, bias)


def irregular(b: Builder, shape: list[Extent]) -> Value:
    """Eighths would often lie halfway between two steps of their own range."""
    return b.input(shape, np.float32, lambda sizes, _: b.numbers.standard_normal(sizes))


def dynamic_lstm(b: Builder) -> None:
    direction = b.word("forward reverse bidirectional")
    count = 2 if direction == "bidirectional" else 1
    each = b.pick([count], [count, 8])
    weights = [b.weight(count, depth, 8, dtype=np.int8) for depth in (3, 2)]
    factors = [v for _ in range(2) for v in (scales(b, *each), b.constant(np.zeros(each), np.int8))]
    operands = [irregular(b, [b.extent(4), b.extent(2), 3]), *weights, b.weight(count, 16)]
    chosen: dict[str, Any] = {"direction": direction, "hidden_size": 2, "outputs": 3}
    add(b, "DynamicQuantizeLSTM", *operands, *[None] * 4, *factors, **chosen)


def integer_elementwise(b: Builder) -> None:
    dtype, shape = b.pick(*BYTES), [b.extent(3), b.extent(3), 4]
    x, y = quantized(b, shape, dtype), quantized(b, shape, dtype)
    result = [scales(b), zero_points(b, dtype)]
    op = b.word("Add Mul Concat Where LeakyRelu Sigmoid Softmax Pair")
    if op == "Pair":
        add(b, "DequantizeLinear", add(b, "QuantizeLinear", b.input(shape), *result), *result)
    elif op in ("Add", "Mul"):
        add(b, "QLinear" + op, *x, *quantized(b, b.pick(shape, [4]), dtype), *result)
    elif op == "Concat":
        add(b, "QLinearConcat", *result, *x, *y, axis=b.between(-3, 2))
    elif op == "Where":
        add(b, "QLinearWhere", b.input(shape, np.bool_), *x, *y, *result)
    elif op == "LeakyRelu":
        add(b, "QLinearLeakyRelu", *x, *result, alpha=0.25)
    else:
        chosen = {"axis": b.pick(-1, 1), "opset": b.pick(11, 13)} if op == "Softmax" else {}
        result[0] = b.constant(1 / 256, np.float32)
        b.within_a_step.add(add(b, "QLinear" + op, *x, *result, **chosen).name)


def integer_image(b: Builder) -> None:
    op = b.word("QLinearAveragePool QLinearGlobalAveragePool QLinearConv NhwcMaxPool")
    is_last = b.flag() or op == "NhwcMaxPool"
    batch, extents = b.extent(2), [added(b.extent(4), 2) for _ in range(2)]
    x = quantized(b, [batch, *extents, 3] if is_last else [batch, 3, *extents], np.uint8)
    result = [scales(b), zero_points(b, np.uint8)]
    chosen: dict[str, Any] = {
        "kernel_shape": [2, 3],
        "strides": b.several(2, 1, 2),
        "pads": b.several(4, 0, 1),
    }
    if op == "NhwcMaxPool":
        add(b, op, x[0], **chosen)
    elif op == "QLinearConv":
        weight = [b.weight(2, 3, 2, 3, dtype=np.uint8), scales(b, 2), zero_points(b, np.uint8)]
        add(b, op, *x, *weight, *result, channels_last=is_last, **chosen)
    else:
        chosen = chosen | b.since(1, count_include_pad=1) if op == "QLinearAveragePool" else {}
        b.within_a_step.add(add(b, op, *x, *result, channels_last=is_last, **chosen).name)


RECIPES: list[Callable[[Builder], None]] = [
    gelu,
    fused_product,
    fused_layer,
    skip_norm,
    embedding_norm,
    self_attention,
    multi_head_attention,
    grouped_attention,
    rotary,
    block_product,
    codebook_product,
    block_gather,
    integer_product,
    dynamic_lstm,
    integer_elementwise,
    integer_image,
]
