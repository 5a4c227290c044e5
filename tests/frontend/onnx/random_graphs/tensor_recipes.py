"""Each recipe adds an operator that works on tensors of any kind, with what it needs around it."""

from functools import partial
from typing import Any

import numpy as np
from builder import TRIALS, Builder, Extent, Value, declared, in_trial, need, per_trial
from onnx import TensorProto, helper, numpy_helper

ANY = "fiub"
FAR = [2**31 - 1, -(2**31), 2**63 - 1, -(2**63), -(2**63) + 1]


def listed(b: Builder, op: str, x: Value, since: int, values: list[int], **more: Any) -> Value:
    """For axes, which became an input in opset `since`."""
    if b.opset >= since:
        return b.exact(op, x, b.constant(values), **more)
    return b.exact(op, x, axes=values, **more)


def extent_of(b: Builder, x: Value, axis: int) -> Value:
    return b.exact("Gather", b.exact("Shape", x), b.constant([axis % x.rank]))


def smooth_function(b: Builder) -> None:
    op = b.word("Sigmoid Tanh Exp Erf Sin Cos Atan Sinh Cosh Asinh Softplus Softsign")
    b.rounded(b.pick(op, op, op, "HardSwish", "Mish"), b.tensor(exact=True))


def steep_function(b: Builder) -> None:
    x = b.exact("Abs", b.tensor(exact=True))
    x = b.exact("Add", x, b.constant(b.pick(0.125, 1), x.dtype))
    b.rounded(b.pick("Sqrt", "Log", "Reciprocal", "Acosh", "Asin", "Acos", "Atanh"), x)


def activation(b: Builder) -> None:
    x, alpha = b.tensor(), b.pick(0.25, 0.5, 1.5)
    op = b.pick("Elu", "Selu", "Celu", "LeakyRelu", "HardSigmoid", "Gelu", "PRelu", "Swish")
    if op == "PRelu":
        b.exact(op, x, b.like(x))
    elif op == "Gelu":
        b.rounded(op, x, approximate=b.pick("none", "tanh"))
    else:
        b.rounded(op, x, **b.since(1, alpha=alpha))


def step_function(b: Builder) -> None:
    x = b.tensor(kinds="fi", exact=True)
    op = b.word("Floor Ceil Round Sign Neg Abs Relu IsNaN IsInf Shrink ThresholdedRelu")
    b.exact(op, x, **(b.since(1, bias=0.5, lambd=1.0) if op == "Shrink" else {}))


def arithmetic(b: Builder) -> None:
    x = b.tensor(kinds="fiu")
    others = [b.pick(x, b.like(x), b.like(x))]
    op = b.pick("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean")
    if op in ("Max", "Min", "Sum", "Mean") and b.flag():
        others.append(b.like(x))
    b.add_all(op, b.random.sample([x, *others], len(others) + 1), 1, op != "Mean")


def division(b: Builder) -> None:
    x = b.tensor(kinds="fi", exact=True)
    op, by = b.pick("Div", "Mod", "Pow"), b.constant(b.pick(2, 3, -2, -3, 1), x.dtype)
    need(op != "Pow" or by.arrays[0] > 0)
    fmod = {"fmod": int(x.dtype.kind == "f") or b.flag()} if op == "Mod" else {}
    b.add_all(op, [x, by], 1, op == "Mod" or x.dtype.kind != "f", **fmod)


def comparison(b: Builder) -> None:
    x = b.tensor(kinds="fiu", exact=True)
    op = b.pick("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
    mask = b.exact(op, x, b.like(x))
    if b.flag():
        mask = b.exact(b.pick("And", "Or", "Xor"), b.exact("Not", mask), b.like(mask))
    if b.flag():
        b.exact("Where", mask, x, b.like(x))


def bits(b: Builder) -> None:
    x = b.tensor(kinds="iu")
    if b.flag():
        b.exact(
            "BitShift", x, b.constant(b.between(0, 3), x.dtype), direction=b.pick("LEFT", "RIGHT")
        )
    else:
        op = b.pick("BitwiseAnd", "BitwiseOr", "BitwiseXor")
        b.exact(op, b.exact("BitwiseNot", x), b.like(x))


def cast(b: Builder) -> None:
    to = getattr(TensorProto, b.word("FLOAT DOUBLE INT32 INT64 BOOL"))
    x = b.tensor(kinds=ANY, exact=True)
    if x.dtype.kind == "f" and b.flag():
        x = b.exact("Cast", x, to=TensorProto.FLOAT16)
    b.exact("Cast", x, to=to)
    b.results[:] = [each for each in b.results if each.dtype != np.float16]


def clip(b: Builder) -> None:
    x, low, high = b.tensor(kinds="fi"), b.pick(-1.0, 0.0, 2.0), b.pick(1.0, 6.0)
    if b.opset < 11:
        b.exact("Clip", x, **b.since(1, min=low, max=high))
    else:
        b.exact("Clip", x, *(b.pick(None, b.constant(each, x.dtype)) for each in (low, high)))


def reduction(b: Builder) -> None:
    kind = b.word("Sum Mean Max Min Prod L1 L2 SumSquare LogSumExp LogSum")
    x = b.tensor(1, kinds="fi" if kind in ("Sum", "Max", "Min", "L1") else "f", exact=True)
    op, keep = "Reduce" + kind, b.since(1, keepdims=b.flag())
    if b.between(0, 3):
        result = listed(b, op, x, 13 if kind == "Sum" else 18, b.axes(x.rank), **keep)
    else:
        result = b.exact(op, x, **keep, **b.since(18, noop_with_empty_axes=b.flag()))
    result.is_exact &= kind in ("Sum", "Max", "Min", "L1")


def order(b: Builder) -> None:
    x = b.tensor(1, kinds="fi", exact=True)
    op, axis = b.pick("ArgMax", "ArgMin", "Hardmax", "TopK"), b.axis(x.rank)
    if op == "Hardmax":
        b.exact(op, x, axis=axis)
    elif op != "TopK":
        b.keep_filled(x)
        b.exact(op, x, axis=axis, keepdims=b.flag(), **b.since(12, select_last_index=b.flag()))
    elif b.opset < 10:
        b.add_all(op, [x], 2, True, axis=axis, k=b.between(1, 2))
    else:
        k = b.pick(b.amounts(lambda: [b.between(0, 2)]), extent_of(b, x, axis))
        b.add_all(op, [x, k], 2, True, axis=axis, **b.since(11, largest=b.flag()))


def softmax(b: Builder) -> None:
    x = b.tensor(1)
    op, chosen = b.pick("Softmax", "LogSoftmax"), b.since(1, axis=b.axis(x.rank))
    # Older opsets default to the axis 1, which ONNX Runtime does not check if the input is empty.
    need("axis" in chosen or x.rank > 1 or b.opset >= 13)
    b.rounded(op, x, **chosen)


def running_sum(b: Builder) -> None:
    x = b.tensor(1, kinds="fi")
    b.exact("CumSum", x, b.constant(b.axis(x.rank)), exclusive=b.flag(), reverse=b.flag())


def reshape(b: Builder) -> None:
    x = b.tensor(1, kinds=ANY)
    if b.flag():
        shape = b.pick([-1], [0, -1], [-1, 1], [0] * x.rank + [1], [-1, 2], [2, -1], [1, -1, 3])
        b.exact("Reshape", x, b.amounts(lambda: shape))
        return
    parts = [extent_of(b, x, axis) for axis in b.random.sample(range(x.rank), x.rank)]
    if x.rank > 1 and b.flag():
        parts[:2] = [b.exact("Mul", *parts[:2])]
    if b.flag():
        parts[b.between(0, len(parts) - 1)] = b.amounts(lambda: [-1])
    zero = b.since(14, allowzero=b.flag())
    b.exact("Reshape", x, b.exact("Concat", *parts, axis=0), **zero)


def rearrange(b: Builder) -> None:
    x = b.tensor(1, kinds=ANY)
    op = b.pick("Flatten", "Transpose", "Squeeze", "Unsqueeze", "Tile", "Identity", "Dropout")
    if op == "Flatten":
        b.exact(op, x, axis=b.pick(b.axis(x.rank), x.rank))
    elif op == "Transpose":
        b.exact(op, x, **b.since(1, perm=b.random.sample(range(x.rank), x.rank)))
    elif op == "Squeeze" and b.flag():
        b.exact(b.pick("Shape", "Identity"), b.exact(op, x))
    elif op in ("Squeeze", "Unsqueeze"):
        listed(b, op, x, 13, b.axes(x.rank + (op == "Unsqueeze"))[: 1 + (op == "Unsqueeze")])
    else:
        b.exact(op, x, b.amounts(lambda: b.several(x.rank, 0, 2)) if op == "Tile" else None)


def expand(b: Builder) -> None:
    x = b.tensor(1, kinds=ANY)
    small = b.like(x)
    if b.flag():
        b.exact("Expand", small, b.exact("Shape", x))
        return
    own = [extent if isinstance(extent, int) else 1 for extent in small.shape]
    # Only an extent that is 1 in every trial grows.
    grows = [extent == 1 for extent in small.shape]

    def wanted() -> list[int]:
        pairs = zip([1, *own], [True, *grows], strict=True)
        return [b.between(1, 3) if may_grow else b.pick(1, extent) for extent, may_grow in pairs]

    b.exact("Expand", small, b.amounts(wanted))


def slices(b: Builder) -> None:
    x = b.tensor(1, kinds=ANY)
    axes = b.axes(x.rank)

    def positions() -> list[int]:
        return [b.pick(*FAR, *range(-9, 10)) for _ in axes]

    if b.opset < 10:
        b.exact("Slice", x, starts=positions(), ends=positions(), axes=axes)
        return
    bounds = [b.amounts(positions), b.amounts(positions)]
    if len(axes) == 1 and b.flag():
        own = extent_of(b, x, b.axis(x.rank))
        bounds[b.flag()] = b.exact(b.pick("Sub", "Div"), own, b.constant([b.pick(1, 2, 3, -1)]))
    elif len(axes) == 1 and b.flag():
        start = b.amounts(lambda: [b.between(-6, 6)])
        bounds = [start, b.exact("Add", start, b.constant([b.between(-1, 3)]))]
    steps = b.pick(None, b.amounts(lambda: [b.pick(1, 2, 3, -1, -1, -2, -3) for _ in axes]))
    b.exact("Slice", x, *bounds, b.constant(axes), steps)


def concat(b: Builder) -> None:
    x = b.tensor(1, kinds=ANY)
    axis, shape = b.axis(x.rank), x.shape
    shape[axis] = b.extent()
    b.exact("Concat", *b.random.sample([x, x, b.input(shape, x.dtype)], b.between(2, 3)), axis=axis)


def split(b: Builder) -> None:
    x = b.tensor(1, kinds=ANY)
    axis, count = b.axis(x.rank), b.between(2, 3)
    if b.flag():
        b.add_all("Split", [x], count, True, axis=axis, **b.since(18, num_outputs=count))
    elif b.opset >= 13:
        one = b.amounts(lambda: [b.between(0, 2)])
        lengths = b.exact("Concat", one, b.exact("Sub", extent_of(b, x, axis), one), axis=0)
        b.add_all("Split", [x, lengths], 2, True, axis=axis)
    else:
        first = b.between(0, x.fixed(axis))
        b.add_all("Split", [x], 2, True, axis=axis, split=[first, x.size(axis) - first])


def pad(b: Builder) -> None:
    x = b.tensor(1, kinds="fi")
    mode = b.pick("constant", "constant", "edge", "reflect", *["wrap"] * (b.opset >= 19))
    axes = b.axes(x.rank) if b.opset >= 18 and b.flag() else None
    widths = b.pick([0, 0, 1, 2, 3], [0, 0, 1, 2, 3, -1])

    def pads() -> list[int]:
        return [b.pick(*widths) for _ in range(2 * len(axes or x.shape))]

    if mode != "constant" or min(widths) < 0:
        b.keep_trials(lambda trial: min(x.arrays[trial].shape) > (2 if min(widths) < 0 else 0))
    if b.opset < 11:
        b.exact("Pad", x, mode=mode, pads=pads(), value=1.5)
    else:
        value = b.pick(None, b.weight(dtype=x.dtype))
        b.exact("Pad", x, b.amounts(pads), value, b.constant(axes) if axes else None, mode=mode)


def centre(b: Builder) -> None:
    x = b.tensor(1)
    axes = b.axes(x.rank)
    b.exact("CenterCropPad", x, b.amounts(lambda: b.several(len(axes), 1, 7)), axes=axes)


def gather(b: Builder) -> None:
    x = b.tensor(1, 3, ANY)
    axis = b.axis(x.rank)
    b.keep_trials(lambda trial: x.arrays[trial].shape[axis])
    drawn = b.positions([b.extent(3) for _ in range(b.between(0, 2))], x.shape[axis])
    b.exact("Gather", x, b.pick(drawn, drawn, b.constant(b.pick(0, -1, [1, 0]))), axis=axis)


def elements(b: Builder) -> None:
    x = b.tensor(1, kinds="fi")
    axis, shape = b.axis(x.rank), x.shape
    b.keep_trials(lambda trial: x.arrays[trial].shape[axis])
    combine = b.since(16, reduction=b.pick("add", "mul", *["max", "min"] * (b.opset >= 18)))
    scatters = b.flag()
    # Which of two plain writes to one place wins is left open.
    shape[axis] = 1 if scatters and not combine else b.extent(3)
    at = b.positions(shape, x.shape[axis])
    if scatters:
        op = "ScatterElements" if b.opset >= 11 else "Scatter"
        b.exact(op, x, at, b.input(shape, x.dtype), axis=axis, **combine)
    else:
        b.exact("GatherElements", x, at, axis=axis)


def tuples(b: Builder) -> None:
    x = b.tensor(2, kinds="fi")
    b.keep_filled(x)
    count = b.extent(3)
    if b.flag():
        batches = b.flag() if b.opset >= 12 else 0
        at = b.positions([*x.shape[:batches], count, 1], x.shape[batches])
        b.exact("GatherND", x, at, **({"batch_dims": 1} if batches else {}))
    else:
        updates = b.input([count, *x.shape[1:]], x.dtype)
        b.exact("ScatterND", x, b.positions([count, 1], x.shape[0]), updates, reduction="add")


def triangle(b: Builder) -> None:
    x = b.tensor(2, kinds="fi")
    if b.flag():
        b.exact("Trilu", x, b.pick(None, b.constant(b.between(-3, 3))), upper=b.flag())
    else:
        b.exact("EyeLike", x, k=b.between(-2, 2))


def size_arithmetic(b: Builder) -> None:
    """As exporters write it: through floats, and into a new tensor's shape."""
    x = b.tensor(1, kinds=ANY)
    size = extent_of(b, x, b.axis(x.rank))
    if b.flag():
        size = b.exact("Cast", size, to=TensorProto.FLOAT)
        for _ in range(b.between(1, 2)):
            by = b.constant([b.pick(0.5, 2, 3, 7, 1.5, 0.7)], np.float32)
            size = b.exact(b.pick("Mul", "Div", "Add"), size, by)
        size = b.exact("Cast", b.exact(b.pick("Floor", "Ceil"), size), to=TensorProto.INT64)
    else:
        op = b.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max")
        size = b.exact(op, size, b.amounts(lambda: [b.between(1, 3)]))
    b.exact("ConstantOfShape", size, value=numpy_helper.from_array(b.noise([1])))


def shape(b: Builder) -> None:
    x = b.tensor(kinds=ANY)
    if b.flag():
        b.exact("Size", x)
    else:
        b.exact("Shape", x, **b.since(15, start=b.between(-5, 5), end=b.between(-5, 5)))


def ranges(b: Builder) -> None:
    if b.flag():
        start, step = b.pick(0, 0.1, -0.3, 1), b.pick(0.1, 0.2, 0.3, 0.7, -0.1, 0.5)
        limit = start + step * b.between(0, 12)
        b.rounded(
            "Range", *(b.amounts(partial(float, e), np.float32) for e in (start, limit, step))
        )
        return
    x = b.tensor(1, kinds=ANY)
    size = b.exact("Gather", b.exact("Shape", x), b.constant(b.between(0, x.rank - 1)))
    bounds = b.random.sample([size, b.amounts(lambda: b.between(-2, 3))], 2)
    b.exact("Range", *bounds, b.amounts(lambda: b.pick(1, 1, 2, 3, -1, -2)))


def one_hot(b: Builder) -> None:
    at = b.positions([b.extent() for _ in range(b.between(1, 2))], 5)
    values = b.constant([-1, 2], np.float32)
    b.exact("OneHot", at, b.amounts(lambda: [b.between(1, 6)]), values, axis=b.axis(at.rank + 1))


def lengths_within(b: Builder, batch: Extent, time: Extent, dtype: Any) -> Value:
    def fill(sizes: list[int], trial: int) -> Any:
        return b.numbers.integers(1, max(in_trial(time, trial), 1) + 1, sizes)

    return b.input([batch], dtype, fill)


def reverse_sequences(b: Builder) -> None:
    x, time = b.tensor(2), b.flag()
    b.keep_filled(x)
    lengths = lengths_within(b, x.shape[1 - time], x.shape[time], np.int64)
    b.exact("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time)


def selection(b: Builder) -> None:
    """Values decide these shapes."""
    x = b.tensor(1, 2, "fi", exact=True)
    b.keep_filled(x)
    op = b.pick("NonZero", "Unique", "Compress")
    if op == "Compress":
        b.keep_trials(lambda trial: min(x.arrays[trial].shape) >= 2)
        b.exact(
            op,
            x,
            b.amounts(lambda: b.several(2, 0, 1), np.bool_),
            **b.since(1, axis=b.axis(x.rank)),
        )
    elif op == "Unique":
        b.add_all(op, [x], 4, True, sorted=b.flag())
    else:
        b.exact(op, x)


def body_of(nodes: list[Any], inputs: list[Any], outputs: list[Any]) -> Any:
    return helper.make_graph(nodes, "body", inputs, outputs)


def branch(b: Builder) -> None:
    x = b.tensor(1)
    branches = {}
    for side, op in (("then_branch", "Neg"), ("else_branch", "Abs")):
        name = b.fresh_name()
        doubled = helper.make_node("Concat", [x.name] * 2, [name], axis=b.axis(x.rank))
        node = b.pick(doubled, *[helper.make_node(op, [x.name], [name])] * 2)
        branches[side] = body_of([node], [], [declared(name, x.dtype)])
    by_size = b.exact("Equal", extent_of(b, x, 0), b.constant([b.between(0, 2)]))
    b.exact("If", b.pick(by_size, b.input([], np.bool_)), **branches)


def loop(b: Builder) -> None:
    """It may grow its carry, collect, and stop early."""
    x = b.tensor(1, 3)
    step, going, still, total, following, shown = (b.fresh_name() for _ in range(6))
    last = b.amounts(lambda: b.between(0, 3))
    stops, grows, collects = b.flag(), b.flag(), b.flag()
    kept = helper.make_node("Identity", [going], [still])
    grown = helper.make_node("Concat", [total, x.name], [following], axis=b.axis(x.rank))
    nodes = [
        helper.make_node("Less", [step, last.name], [still]) if stops else kept,
        grown if grows else helper.make_node("Add", [total, x.name], [following]),
        helper.make_node("Neg", [x.name if grows else following], [shown]),
    ]
    inputs = [declared(step, np.dtype(np.int64), []), declared(going, np.dtype(np.bool_), [])]
    outputs = [declared(still, np.dtype(np.bool_), []), declared(following, x.dtype)]
    outputs += [declared(shown, x.dtype)] * collects
    body = body_of(nodes, [*inputs, declared(total, x.dtype)], outputs)
    extent = b.exact("Gather", b.exact("Shape", x), b.constant(0))
    count = b.pick(extent, b.amounts(lambda: b.between(0, 4)), *[b.constant(2**63 - 1)] * stops)
    starts = b.pick(b.constant(True, np.bool_), b.amounts(lambda: b.between(0, 3), np.bool_))
    # ONNX Runtime knows no shape for the rows of a loop that takes no step.
    if collects:
        b.keep_trials(lambda trial: count.arrays[trial] and starts.arrays[trial])
    b.add_all("Loop", [count, starts, x], 1 + collects, True, body=body)


def scan(b: Builder) -> None:
    x = b.tensor(1, 3)
    total, row, following, shown = (b.fresh_name() for _ in range(4))
    need(b.opset >= 9)
    b.keep_filled(x)
    axis = b.between(0, x.rank - 1)
    first = b.input([e for i, e in enumerate(x.shape) if i != axis], x.dtype)
    nodes = [
        helper.make_node("Sub", [row, total], [following]),
        helper.make_node("Neg", [following], [shown]),
    ]
    ends = [
        [declared(name, x.dtype) for name in pair] for pair in ((total, row), (following, shown))
    ]
    ways = {f"scan_{end}_directions": [b.flag()] for end in ("input", "output")}
    body = body_of(nodes, *ends)
    b.add_all(
        "Scan", [first, x], 2, True, body=body, num_scan_inputs=1, scan_input_axes=[axis], **ways
    )


def sum_of(first: Extent, second: Extent) -> Extent:
    return per_trial([in_trial(first, trial) + in_trial(second, trial) for trial in range(TRIALS)])


RECIPES = [
    *(smooth_function, steep_function, activation, step_function, division, comparison, bits, cast),
    *(clip, order, softmax, running_sum, expand, concat, split, pad, centre, gather, elements),
    *(tuples, triangle, size_arithmetic, shape, ranges, one_hot, reverse_sequences, selection),
    *(branch, loop, loop, scan, selection),
    *(arithmetic, reduction, reshape, rearrange, slices) * 2,
]
