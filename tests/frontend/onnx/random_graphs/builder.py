"""Grows an ONNX graph node by node, at several sizes at once.

ONNX Runtime runs each node as it is added, so no operator needs a rule for its shapes here.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_state

onnxruntime.set_default_logger_severity(4)

TRIALS = 4
OPSETS = [7, 9, 10, 11, 12, 13, 14, 16, 17, 18, 19, 20, 21, 22, 23, 24]
RUNTIME_ERRORS = (
    runtime_state.Fail,
    runtime_state.InvalidArgument,
    runtime_state.InvalidGraph,
    runtime_state.NotImplemented,
    runtime_state.RuntimeException,
)

# An extent that is the same in every trial, or one for each.
Extent = int | tuple[int, ...]


class Unfit(Exception):
    """The operator has no meaning for what was drawn, so another is tried."""


def need(condition: object) -> None:
    if not condition:
        raise Unfit


@dataclass
class Value:
    name: str
    arrays: list[Any]  # One for each trial.
    # Free of rounding errors, so that a comparison or a floor must agree too.
    is_exact: bool = True

    @property
    def dtype(self) -> Any:
        return self.arrays[0].dtype

    @property
    def rank(self) -> int:
        return int(self.arrays[0].ndim)

    @property
    def shape(self) -> list[Extent]:
        return [per_trial(each) for each in zip(*(a.shape for a in self.arrays), strict=False)]

    def size(self, axis: int) -> int:
        """In the first trial, whose extents are all above 1."""
        return int(self.arrays[0].shape[axis])

    def fixed(self, axis: int) -> int:
        need(isinstance(self.shape[axis], int))
        return self.size(axis)


def per_trial(extents: Sequence[int]) -> Extent:
    return extents[0] if len(set(extents)) == 1 else tuple(extents)


def in_trial(extent: Extent, trial: int) -> int:
    return extent if isinstance(extent, int) else extent[trial]


def session_for(model: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def declared(name: str, dtype: Any, shape: Sequence[int | str | None] | None = None) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


class Builder:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.pick(*OPSETS)
        self.naming = self.pick("true", "true", "true", "one word", "none", "untrue")
        # Trials in which every node so far has run. The first one must.
        self.trials = set(range(TRIALS))
        self.inputs: list[Value] = []
        self.constants: list[Value] = []
        self.nodes: list[Any] = []
        self.results: list[Value] = []
        self.count = 0
        # Version 5 replaced the operators for trees.
        self.ml_opset = 5 if seed % 3 == 0 else 4
        # Quantized results that are rounded from inexact values, and so may be off by one.
        self.within_a_step: set[str] = set()

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def word(self, choices: str) -> str:
        return self.random.choice(choices.split())

    def flag(self) -> int:
        return self.random.randrange(2)

    def between(self, low: int, high: int) -> int:
        need(low <= high)
        return self.random.randint(low, high)

    def several(self, count: int, low: int, high: int) -> list[int]:
        return [self.between(low, high) for _ in range(count)]

    def axis(self, rank: int) -> int:
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank: int) -> list[int]:
        chosen = self.random.sample(range(rank), self.between(1, rank))
        return [a - rank if self.opset >= 11 and self.flag() else a for a in chosen]

    def since(self, opset: int, **attributes: Any) -> dict[str, Any]:
        """Some of the attributes that came with `opset`."""
        return {k: v for k, v in attributes.items() if self.opset >= opset and self.pick(0, 1, 1)}

    def extent(self, most: int = 6) -> Extent:
        """Fixed, or free: then often 1 in the third trial, and 0 in the fourth."""
        if self.flag():
            return self.between(1, most)
        usual = self.several(TRIALS, 2, most)
        return per_trial([*usual[:2], self.pick(1, 1, usual[2]), self.pick(0, 0, 1, usual[3])])

    def fresh_name(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def noise(self, shape: Sequence[int], dtype: Any = np.float32) -> Any:
        """Floats are eighths, whose sums and products are exact."""
        kind = np.dtype(dtype).kind
        whole = self.numbers.integers(0 if kind == "u" else -16, 17, shape)
        return np.asarray(whole / 8 if kind == "f" else whole > 0 if kind == "b" else whole, dtype)

    def input(
        self,
        shape: Sequence[Extent],
        dtype: Any = np.float32,
        fill: Callable[[list[int], int], Any] | None = None,
    ) -> Value:
        """`fill` takes the shape and the trial."""
        shapes = [[in_trial(extent, trial) for extent in shape] for trial in range(TRIALS)]
        arrays = [fill(s, t) if fill else self.noise(s, dtype) for t, s in enumerate(shapes)]
        self.inputs.append(Value(self.fresh_name(), [np.asarray(a, dtype) for a in arrays]))
        return self.inputs[-1]

    def positions(self, shape: Sequence[Extent], within: Extent) -> Value:
        """An input of indices into an axis. They may count from its end."""

        def fill(sizes: list[int], trial: int) -> Any:
            limit = max(in_trial(within, trial), 1)
            return self.numbers.integers(-limit if self.opset >= 11 else 0, limit, sizes)

        return self.input(shape, np.int64, fill)

    def constant(self, array: Any, dtype: Any = np.int64) -> Value:
        self.constants.append(Value(self.fresh_name(), [np.asarray(array, dtype)] * TRIALS))
        return self.constants[-1]

    def amounts(self, draw: Callable[[], Any], dtype: Any = np.int64) -> Value:
        """A constant, or an input that is drawn anew for each trial, so that a run decides."""
        if self.between(0, 2):
            return self.constant(draw(), dtype)
        return self.input(np.shape(draw()), dtype, lambda _sizes, _trial: draw())

    def weight(self, *shape: int, dtype: Any = np.float32) -> Value:
        return self.constant(self.noise(shape, dtype), dtype)

    def tensor(self, least: int = 0, most: int = 4, kinds: str = "f", exact: bool = False) -> Value:
        """Mostly an earlier result, and otherwise a new input. `kinds` are NumPy's letters."""
        fitting = [
            each
            for each in self.results
            if least <= each.rank <= most
            and all(array.ndim == each.rank for array in each.arrays)
            and each.dtype.kind in kinds
            and each.is_exact >= exact
        ]
        if fitting and self.between(0, 5):
            return fitting[-1] if self.flag() else self.random.choice(fitting)
        dtypes = [np.float32] * 6 + [np.float64, np.int64, np.int32, np.uint8, np.int8, np.bool_]
        dtype = self.pick(*(d for d in dtypes if np.dtype(d).kind in kinds))
        return self.input([self.extent() for _ in range(self.between(least, most))], dtype)

    def image(self, axes: int, exact: bool = False, longest: int = 12) -> Value:
        """[batch, channels, extents...], of f32."""
        x = self.tensor(axes + 2, axes + 2, exact=exact) if self.results and self.flag() else None
        if x is not None and x.dtype == np.float32:
            return x
        extents = [self.extent(longest if axes < 3 else 5) for _ in range(axes)]
        return self.input([self.extent(3), self.between(1, 4), *extents])

    def like(self, x: Value, dtype: Any = None) -> Value:
        """An input that broadcasts with `x`."""
        shape = [self.pick(extent, extent, extent, 1) for extent in x.shape]
        return self.input(shape[self.pick(0, 0, self.between(0, x.rank)) :], dtype or x.dtype)

    def model_of(self, nodes: list[Any], inputs: list[Any], outputs: list[str]) -> Any:
        read = names_read_by(nodes)
        stored = [numpy_helper.from_array(c.arrays[0], c.name) for c in self.constants]
        graph = helper.make_graph(
            nodes,
            "random",
            inputs,
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [each for each in stored if each.name in read],
        )
        versions = {"": self.opset, "ai.onnx.ml": self.ml_opset, "com.microsoft": 1}
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def add_all(
        self, op: str, operands: Sequence[Value | None], count: int, exact: bool, **attributes: Any
    ) -> list[Value]:
        """`exact` says that the operator adds no rounding errors of its own."""
        names = [self.fresh_name() for _ in range(count)]
        while operands and operands[-1] is None:
            operands = operands[:-1]
        node = helper.make_node(op, [v.name if v else "" for v in operands], names, **attributes)
        read = [v for v in self.inputs + self.results if v.name in names_read_by([node])]
        model = self.model_of([node], [declared(v.name, v.dtype) for v in read], names)
        rows: dict[int, list[Any]] = {}
        try:
            session = session_for(model)
        except RUNTIME_ERRORS as error:
            raise Unfit from error
        for trial in sorted(self.trials):
            try:
                row = session.run(None, {v.name: v.arrays[trial] for v in read})
            except RUNTIME_ERRORS:
                row = []
            if row and all(is_tame(array) for array in row):
                rows[trial] = row
            need(0 in rows)
        self.trials = set(rows)
        self.nodes.append(node)
        exact = exact and all(v.is_exact for v in read)
        for i, name in enumerate(names):
            arrays = [rows.get(trial, rows[0])[i] for trial in range(TRIALS)]
            self.results.append(Value(name, arrays, exact and all(map(is_coarse, arrays))))
        return self.results[-count:]

    def exact(self, op: str, *operands: Value | None, **attributes: Any) -> Value:
        return self.add_all(op, operands, 1, True, **attributes)[0]

    def rounded(self, op: str, *operands: Value | None, **attributes: Any) -> Value:
        return self.add_all(op, operands, 1, False, **attributes)[0]

    def keep_trials(self, holds: Callable[[int], object]) -> None:
        """Drops the trials in which the next node would mean nothing."""
        self.trials = {trial for trial in self.trials if holds(trial)}
        need(0 in self.trials)

    def keep_filled(self, x: Value, first_axis: int = 0) -> None:
        self.keep_trials(lambda trial: all(x.arrays[trial].shape[first_axis:]))

    def attempt(self, recipe: Callable[["Builder"], object]) -> bool:
        lists: list[list[Any]] = [self.inputs, self.constants, self.nodes, self.results]
        lengths, trials = [len(each) for each in lists], set(self.trials)
        try:
            recipe(self)
        except Unfit:
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]
            self.trials = trials
            return False
        return True

    def axis_name(self, extent: Extent, axis: int) -> int | str | None:
        if isinstance(extent, int):
            return extent
        true = "n" + "_".join(map(str, extent))
        return {"true": true, "one word": "dynamic", "untrue": f"axis{axis}"}.get(self.naming)

    def finish(self) -> Any:
        """Its outputs are the values that nothing reads, and a few others."""
        read = names_read_by(self.nodes)
        self.inputs = [each for each in self.inputs if each.name in read]
        inputs = [
            declared(v.name, v.dtype, [self.axis_name(e, i) for i, e in enumerate(v.shape)])
            for v in self.inputs
        ]
        outputs = [v.name for v in self.results if v.name not in read or not self.between(0, 5)]
        return self.model_of(self.nodes, inputs, outputs)


def names_read_by(nodes: Sequence[Any]) -> set[str]:
    names = {name for node in nodes for name in node.input}
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        if attribute.type == onnx.AttributeProto.GRAPH:
            names |= names_read_by(attribute.g.node)
    return names


def is_tame(array: Any) -> bool:
    """Small enough to run quickly, and for one tolerance to suit all its elements."""
    return array.size <= 6000 and array.ndim <= 6 and bool(np.all(np.abs(array * 1.0) < 1000))


def is_coarse(array: Any) -> bool:
    """Has so few digits that no order of summation could have rounded it."""
    return array.dtype.kind != "f" or bool(np.all(array * 512 == np.round(array * 512)))
