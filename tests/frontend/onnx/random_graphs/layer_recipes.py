"""Each recipe adds a layer of a network, with its weights."""

import math
from typing import Any

import numpy as np
from builder import Builder, Extent, Value, in_trial, need
from tensor_recipes import extent_of, lengths_within, sum_of

SCALES = [0.2, 0.3, 0.5, 0.6, 0.7, 0.75, 0.9, 1, 1.1, 1.3, 1.5, 5 / 3, 2, 2, 2.5, 3, 10 / 3]


def product(b: Builder) -> None:
    x = b.tensor(1, kinds="fi")
    batches = [b.pick(extent, 1) for extent in x.shape[:-2]][b.between(0, 2) :]
    shape = b.pick([x.shape[-1]], *[[*batches, x.shape[-1], b.extent(4)]] * 3)
    b.exact("MatMul", x, b.input(shape, x.dtype))


def gemm(b: Builder) -> None:
    x, flips, columns = b.tensor(2, 2), b.several(2, 0, 1), b.extent(4)
    rows, depth = x.shape[:: -1 if flips[0] else 1]
    weight = b.input([depth, columns][:: -1 if flips[1] else 1], x.dtype)
    bias = b.input(b.pick([], [columns], [rows, 1], [rows, columns]), x.dtype)
    factors = b.since(1, alpha=0.5, beta=b.pick(0.0, 2.0))
    b.exact("Gemm", x, weight, b.pick(bias, None), transA=flips[0], transB=flips[1], **factors)


def einsum(b: Builder) -> None:
    equation = b.word("ij,jk->ik bij,bjk->bik bhd,bkd->bhk i,i i,j->ij ij->ji ij->i ii->i ij,ij->")
    extents = {letter: b.extent(4) for letter in sorted(set(equation))}
    terms = equation.split("->")[0].split(",")
    operands = [b.input([extents[letter] for letter in term]) for term in terms]
    for operand in operands:
        b.keep_filled(operand)  # ONNX Runtime would divide by zero.
    b.exact("Einsum", *operands, equation=equation.replace("b", b.pick("b", "...")))


def sweep(b: Builder, x: Value, kernel: list[int], dilates: bool) -> dict[str, Any]:
    """Attributes of windows. Drops the trials in which a window has no room."""
    axes = len(kernel)
    auto_pad = b.pick("NOTSET", "NOTSET", "NOTSET", "VALID", "VALID", "SAME_UPPER", "SAME_LOWER")
    is_same = auto_pad.startswith("SAME")
    strides = [b.between(1, b.pick(size, size + 4) if is_same else 3) for size in kernel]
    chosen: dict[str, Any] = {"auto_pad": auto_pad, "strides": strides, "kernel_shape": kernel}
    if dilates and b.between(0, 5 if is_same else 1) == 0:
        chosen["dilations"] = b.several(axes, 1, 2)
    if auto_pad == "NOTSET":
        chosen["pads"] = [b.between(0, size - 1) for size in kernel * 2]
    b.keep_filled(x, 1)
    pads = chosen.get("pads", [0] * 2 * axes)
    for i, dilation in enumerate(chosen.get("dilations", [1] * axes) if not is_same else []):
        least = (kernel[i] - 1) * dilation + 1 - pads[i] - pads[axes + i]
        # Nor may a window lie in the padding with all its taps.
        roomy = [array.shape[2 + i] >= max(least, dilation) for array in x.arrays]
        b.keep_trials(roomy.__getitem__)
    return chosen


def convolution(b: Builder) -> None:
    axes = b.pick(1, 1, 2, 2, 3)
    x, kernel = b.image(axes), b.several(axes, 1, 3)
    channels = x.size(1)
    groups = b.pick(1, 1, channels)
    filters = groups * b.between(1, 3)
    weight, bias = b.weight(filters, channels // groups, *kernel), b.pick(None, b.weight(filters))
    b.exact("Conv", x, weight, bias, group=groups, **sweep(b, x, kernel, True))


def transposed_convolution(b: Builder) -> None:
    axes = b.pick(1, 2, 2, 3)
    x, kernel, each = b.image(axes, longest=5), b.several(axes, 1, 4), b.between(1, 2)
    groups = b.pick(1, x.size(1))
    chosen = sweep(b, x, kernel, True)
    if b.flag():
        chosen["output_padding"] = [b.between(0, stride - 1) for stride in chosen["strides"]]
    elif b.flag():
        wanted = [x.fixed(2 + i) * stride for i, stride in enumerate(chosen["strides"])]
        chosen["output_shape"] = [max(size - b.flag(), 1) for size in wanted]
    weight, bias = b.weight(x.size(1), each, *kernel), b.pick(None, b.weight(each * groups))
    b.exact("ConvTranspose", x, weight, bias, group=groups, **chosen)


def pool(b: Builder) -> None:
    axes = b.pick(1, 1, 2, 2, 3)
    op = b.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool")
    x = b.image(axes, exact=True)
    dilates = b.opset >= {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}[op]
    chosen = sweep(b, x, b.several(axes, 1, 4), dilates)
    chosen |= b.since(18 if op == "LpPool" else 10, ceil_mode=b.pick(0, 1, 1))
    if op == "AveragePool":
        b.rounded(op, x, count_include_pad=b.flag(), **chosen)
    elif op == "LpPool":
        b.rounded(op, x, p=b.between(1, 3), **chosen)
    else:
        b.add_all(op, [x], b.between(1, 2), True, **chosen, **b.since(8, storage_order=b.flag()))


def unpool(b: Builder) -> None:
    axes = b.between(1, 2)
    x, kernel = b.image(axes, exact=True), b.several(axes, 1, 3)
    b.keep_trials(lambda trial: min(x.arrays[trial].shape[2:]) >= 3)
    b.keep_filled(x)
    peaks = b.add_all("MaxPool", [x], 2, True, kernel_shape=kernel, strides=kernel)
    b.exact("MaxUnpool", *peaks, b.exact("Shape", x), kernel_shape=kernel, strides=kernel)


def global_pool(b: Builder) -> None:
    x = b.image(b.between(1, 3))
    b.keep_filled(x, 1)
    b.rounded(b.pick("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"), x)


def resize(b: Builder) -> None:
    mode = b.pick("nearest", "nearest", "linear", "linear", *["cubic"] * (b.opset >= 11))
    axes = 2 if mode == "cubic" else b.pick(1, 1, 2, 2, 3)
    x = b.image(axes, longest=40 if axes == 1 else 10)
    b.keep_filled(x, 1)
    if mode != "cubic" and b.between(0, 7) == 0:
        x = b.input(x.shape, b.pick(np.uint8, np.int32))
        b.keep_filled(x, 1)
    factors = [1, 1, *(b.pick(*SCALES) for _ in range(axes))]
    if b.opset < 9:
        b.rounded("Upsample", x, mode=mode, scales=[float(each) for each in factors])
        return
    if b.opset < 11:
        op = "Upsample" if b.opset < 10 else "Resize"
        b.rounded(op, x, b.amounts(lambda: factors, np.float32), mode=mode)
        return
    ways = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    ways += ["tf_half_pixel_for_nn"] * (b.opset < 13 and mode == "nearest")
    way = b.pick(*ways, *["half_pixel_symmetric"] * (b.opset >= 19))
    chosen = {"mode": mode, "coordinate_transformation_mode": way}
    if mode == "nearest":
        chosen["nearest_mode"] = b.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if mode == "cubic":
        chosen |= b.since(11, cubic_coeff_a=-0.5, exclude_outside=1)
    if mode != "nearest" and axes > 1 and way != "tf_crop_and_resize":
        chosen |= b.since(18, antialias=b.flag())
    first = 2 if b.opset >= 18 and b.flag() else 0
    if first:
        chosen["axes"] = list(range(2, x.rank))
    nothing = b.constant([], np.float32) if b.opset < 13 else None
    region = nothing
    if way == "tf_crop_and_resize":
        starts = [0, 0, *(b.pick(0, 0.25, -0.25, 0.4) for _ in range(axes))]
        ends = [1, 1, *(b.pick(1, 0.75, 1.25, 0.6) for _ in range(axes))]
        region = b.constant(starts[first:] + ends[first:], np.float32)
        chosen["extrapolation_value"] = 5.0
    if b.flag():
        b.rounded("Resize", x, region, b.amounts(lambda: factors[first:], np.float32), **chosen)
    else:
        sizes = [extent_of(b, x, axis) for axis in range(first, 2)]
        sizes.append(b.amounts(lambda: b.several(axes, 1, 50 if axes == 1 else 12)))
        if first:
            policy = b.pick("stretch", "stretch", "not_larger", "not_smaller")
            chosen["keep_aspect_ratio_policy"] = policy
        b.rounded("Resize", x, region, nothing, b.exact("Concat", *sizes, axis=0), **chosen)


def grid_sample(b: Builder) -> None:
    axes = b.pick(2, 2, 3)
    x, corners = b.image(axes, longest=6), b.flag()
    b.keep_filled(x, 1)
    modes = ["bilinear", "nearest", "bicubic"] if b.opset < 20 else ["linear", "nearest", "cubic"]
    mode, extents = b.pick(*modes), b.several(axes, 2, 3)
    if mode != "nearest" and b.flag():
        size = b.exact("Concat", extent_of(b, x, 0), b.constant([1, *extents]), axis=0)
        theta = b.input([x.shape[0], axes, axes + 1])
        grid = b.rounded("AffineGrid", theta, size, align_corners=corners)
    else:
        grid = b.input([x.shape[0], *extents, axes])
    padding = b.pick("zeros", "border", "reflection")
    b.rounded("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=corners)


def regions(b: Builder) -> None:
    x, count = b.image(2, exact=True, longest=9), b.extent(3)
    b.keep_filled(x)
    is_vast = b.between(0, 3) == 0

    def corners(sizes: list[int], trial: int) -> Any:
        height, width = x.arrays[trial].shape[2:]
        shares = np.sort(b.numbers.integers(0, 9, (sizes[0], 2, 2)), axis=1) / 8
        shares = shares * 16 - 4 if is_vast else shares
        boxes = (shares * [width, height]).reshape(-1, 4)
        return np.pad(boxes, ((0, 0), (sizes[1] - 4, 0)))

    bins, scale = b.several(2, 1, 3), b.pick(1.0, 0.5)
    if b.flag():
        boxes = b.input([count, 5], fill=corners)
        b.exact("MaxRoiPool", x, boxes, pooled_shape=bins, spatial_scale=scale)
        return
    images = b.input([count], np.int64, lambda sizes, _: np.zeros(sizes))
    chosen = b.since(16, coordinate_transformation_mode=b.pick("half_pixel", "output_half_pixel"))
    chosen |= {"output_height": bins[0], "output_width": bins[1], "spatial_scale": scale}
    chosen |= {"mode": b.pick("avg", "avg", "max"), "sampling_ratio": b.between(0, 2)}
    b.rounded("RoiAlign", x, b.input([count, 4], fill=corners), images, **chosen)


def suppression(b: Builder) -> None:
    batch, count = b.between(1, 2), b.extent(8)

    def distinct(sizes: list[int], _: int) -> Any:
        return b.numbers.permutation(math.prod(sizes)).reshape(sizes) / 16

    boxes = b.input([batch, count, 4], fill=lambda sizes, _: b.numbers.integers(1, 6, sizes))
    scores = b.input([batch, b.between(1, 2), count], fill=distinct)
    limits = [b.amounts(lambda: [b.pick(0.1, 0.2, 0.25, 0.4, 0.5)], np.float32) for _ in range(2)]
    most = b.amounts(lambda: [b.between(0, 5)])
    b.exact("NonMaxSuppression", boxes, scores, most, *limits, center_point_box=b.flag())


def blocks(b: Builder) -> None:
    if b.flag():
        x = b.input([b.extent(3), 4 * b.between(1, 2), b.extent(), b.extent()])
        b.exact("DepthToSpace", x, blocksize=2, **b.since(11, mode=b.pick("DCR", "CRD")))
    else:
        height, width = b.extent(), b.extent()
        x = b.input([b.extent(3), b.between(1, 3), sum_of(height, height), sum_of(width, width)])
        b.exact("SpaceToDepth", x, blocksize=2)


def columns(b: Builder) -> None:
    extents, kernel, strides = b.several(2, 3, 6), b.several(2, 1, 3), b.several(2, 1, 2)
    pads = b.several(4, 0, 1)
    room = [extents[i] + pads[i] + pads[2 + i] - kernel[i] for i in range(2)]
    count = math.prod(room[i] // strides[i] + 1 for i in range(2))
    x = b.input([b.extent(3), 2 * math.prod(kernel), count])
    b.exact("Col2Im", x, b.constant(extents), b.constant(kernel), pads=pads, strides=strides)


def channel_norm(b: Builder) -> None:
    x = b.image(b.between(1, 2), exact=True)
    b.keep_filled(x, 1)
    channels = x.size(1)
    scale, bias = b.weight(channels), b.weight(channels)
    op = b.pick("BatchNormalization", "InstanceNormalization", "GroupNormalization", "LRN")
    if op == "BatchNormalization":
        variance = b.constant(np.abs(b.noise([channels])) + 0.5, np.float32)
        b.rounded(op, x, scale, bias, b.weight(channels), variance, epsilon=0.01)
    elif op == "LRN":
        b.rounded(op, x, size=b.pick(1, 3, 5), alpha=0.5, **b.since(1, beta=0.5, bias=2.0))
    elif op == "GroupNormalization":
        b.rounded(op, x, scale, bias, num_groups=b.pick(1, channels), epsilon=0.1)
    else:
        b.rounded(op, x, scale, bias, epsilon=0.1)


def row_norm(b: Builder) -> None:
    x = b.tensor(1, exact=True)
    op, axis = b.pick("LayerNormalization", "RMSNormalization", "LpNormalization"), b.axis(x.rank)
    if op == "LpNormalization":
        b.rounded(op, x, axis=axis, p=b.between(1, 2))
        return
    b.keep_filled(x, axis)
    parameters = [b.input(x.shape[axis:], x.dtype) for _ in range(b.between(1, 2))]
    b.rounded(op, x, *parameters, axis=axis, epsilon=0.1)


def loss(b: Builder) -> None:
    x = b.tensor(2)
    b.keep_filled(x)
    classes = x.fixed(1)
    labels = b.input(
        [x.shape[0], *x.shape[2:]], np.int64, lambda sizes, _: b.numbers.integers(0, classes, sizes)
    )
    weights = b.pick(None, b.constant(np.arange(1, classes + 1), x.dtype))
    op = b.pick("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
    reduction = b.pick("none", "sum", "mean")
    b.rounded(op, x, labels, weights, reduction=reduction, **b.since(12, ignore_index=0))


def recurrent(b: Builder) -> None:
    op, gates = b.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = b.pick("forward", "reverse", "bidirectional")
    ways, width, hidden = 1 + (direction == "bidirectional"), b.between(1, 3), b.between(1, 3)
    time, batch = b.extent(4), b.extent(3)
    x = b.input([time, batch, width])
    b.keep_filled(x)
    weights = [b.weight(ways, gates * hidden, depth) for depth in (width, hidden)]
    others = [b.weight(ways, 2 * gates * hidden), lengths_within(b, batch, time, np.int32)]
    others += [b.input([ways, batch, hidden]) for _ in range(1 + (op == "LSTM"))]
    others += [b.weight(ways, 3 * hidden)] * (op == "LSTM")
    chosen = {"direction": direction, "hidden_size": hidden} | b.since(7, clip=1.5)
    if op == "GRU":
        chosen["linear_before_reset"] = b.flag()
    operands = [x, *weights, *(b.pick(None, each) for each in others)]
    b.add_all(op, operands, 2 + (op == "LSTM"), False, **chosen)


def attention(b: Builder) -> None:
    need(b.opset >= 23)
    batch, length, shared = b.extent(2), b.extent(4), b.between(1, 2)
    heads, past = shared * b.between(1, 2), b.pick(None, b.extent(3))
    chosen = b.since(23, is_causal=b.flag(), scale=0.25, softcap=b.pick(0.0, 2.0))

    def heads_of(count: int, extent: Extent) -> Value:
        return b.input([batch, count, extent, 4])

    operands: list[Value | None]
    if b.flag():
        operands = [heads_of(count, length) for count in (heads, shared, shared)]
    else:
        operands = [b.input([batch, length, 4 * count]) for count in (heads, shared, shared)]
        chosen |= {"q_num_heads": heads, "kv_num_heads": shared}
    b.keep_trials(lambda trial: in_trial(batch, trial) and in_trial(length, trial))
    mask = [*b.pick([], [batch, 1], [batch, heads]), length, sum_of(length, past or 0)]
    first_seen = b.input(
        mask, np.bool_, lambda s, _: b.noise(s, np.bool_) | (np.arange(s[-1]) == 0)
    )
    operands.append(b.pick(None, b.input(mask), first_seen))
    if past is None:
        b.rounded("Attention", *operands, **chosen)
        return
    operands += [heads_of(shared, past), heads_of(shared, past)]
    shown = b.since(23, qk_matmul_output_mode=b.between(0, 3))
    b.add_all("Attention", operands, 3 + len(shown), False, **chosen, **shown)


def rotary(b: Builder) -> None:
    batch, length, turned = b.extent(2), b.extent(4), b.pick(0, 2, 4)
    at = b.input([batch, length], np.int64, lambda sizes, _: b.numbers.integers(0, 6, sizes))
    x, tables = b.input([batch, 2, length, 4]), [b.weight(6, (turned or 4) // 2) for _ in range(2)]
    b.keep_filled(x)
    b.exact("RotaryEmbedding", x, *tables, at, interleaved=b.flag(), rotary_embedding_dim=turned)


def quantize(b: Builder) -> None:
    x, dtype = b.tensor(1, exact=True), b.pick(np.uint8, np.int8)
    need(x.dtype == np.float32)
    if not b.between(0, 3):
        b.keep_filled(x)
        b.add_all("DynamicQuantizeLinear", [x], 3, False)
        return
    chosen = b.since(13, axis=b.axis(x.rank))
    shape = [x.fixed(chosen["axis"])] if chosen else []
    scale = b.constant(np.full(shape, b.pick(0.25, 0.01, 0.05, 0.3)), np.float32)
    zero = b.weight(*shape, dtype=dtype)
    steps = b.exact("QuantizeLinear", x, scale, zero, **chosen)
    b.rounded("DequantizeLinear", steps, scale, zero, **chosen)


def integer_layer(b: Builder) -> None:
    depth, chosen = b.between(1, 3), {}
    if b.flag():
        ops = ("MatMulInteger", "QLinearMatMul")
        x, weight = b.input([b.extent(), depth], np.uint8), b.weight(depth, 3, dtype=np.uint8)
    else:
        ops = ("ConvInteger", "QLinearConv")
        x = b.input([b.extent(2), depth, b.extent(), b.extent()], np.uint8)
        weight, chosen = b.weight(2, depth, 2, 2, dtype=np.uint8), sweep(b, x, [2, 2], True)
    b.keep_filled(x)
    # An even zero point for the result, so that ties fall alike before and after it is added.
    zeros = [b.constant(2 * b.between(0, 8), np.uint8) for _ in range(3)]
    if b.flag():
        b.exact(ops[0], x, weight, *zeros[:2], **chosen)
    else:
        half, one = b.constant(0.5, np.float32), b.constant(1, np.float32)
        b.exact(ops[1], x, half, zeros[0], weight, half, zeros[1], one, zeros[2], **chosen)


def signal(b: Builder) -> None:
    need(b.opset >= 17)
    kind = b.pick("DFT", "STFT", "Window", "Mel")
    if kind == "DFT":
        x = b.input([b.extent(2), b.extent(9), b.between(1, 2)])
        b.keep_filled(x)
        chosen = b.pick({}, {"inverse": 1}, {"onesided": int(x.size(2) == 1)})
        b.rounded("DFT", x, b.pick(None, b.amounts(lambda: b.between(2, 9))), **chosen)
    elif kind == "STFT":
        x, length = b.input([b.extent(2), b.extent(24), 1]), b.between(2, 6)
        b.keep_trials(lambda trial: x.arrays[trial].shape[1] >= length)
        b.keep_filled(x)
        step, frame = b.amounts(lambda: b.between(1, 4)), b.amounts(lambda: length)
        b.rounded("STFT", x, step, b.weight(length), frame, onesided=b.flag())
    elif kind == "Window":
        op = b.pick("HannWindow", "HammingWindow", "BlackmanWindow")
        b.rounded(op, b.amounts(lambda: b.between(2, 12)), periodic=b.flag())
    else:
        rate = b.pick(8000, 16000, 22050)
        sizes = [b.amounts(lambda: b.between(2, 8)), b.amounts(lambda: b.pick(16, 50, 64, 400))]
        sizes.append(b.constant(rate))
        edges = [b.constant(each, np.float32) for each in (b.pick(0, 20, 300), rate / b.pick(2, 4))]
        b.rounded("MelWeightMatrix", *sizes, *edges)


RECIPES = [
    *(product, gemm, einsum, transposed_convolution, unpool, global_pool, grid_sample, regions),
    *(suppression, blocks, columns, channel_norm, row_norm, loss, recurrent, rotary, quantize),
    *(integer_layer, signal),
    *(convolution, attention) * 2,
    *(pool, resize) * 4,
]
