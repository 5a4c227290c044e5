"""Each recipe adds an operator of the domain for classical machine learning."""

from collections.abc import Callable
from typing import Any

import numpy as np
from builder import Builder, Value, need
from onnx import numpy_helper

FEATURES = 4
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def add(b: Builder, op: str, *operands: Value, outputs: int = 1, **attributes: Any) -> None:
    b.keep_filled(operands[0])
    b.add_all(op, operands, outputs, False, domain="ai.onnx.ml", **attributes)


def numbers(b: Builder, count: int) -> list[float]:
    return [float(each) for each in b.noise([count])]


def weights(b: Builder, count: int, least: float = -1) -> list[float]:
    """Irregular, so that no two classes tie."""
    return [float(each) for each in b.numbers.uniform(least, 1, count)]


def rows(b: Builder, dtype: Any = None, specials: tuple[float, ...] = ()) -> Value:
    """Halves, which often equal a threshold."""
    dtype = dtype or b.pick(np.float32, np.float32, np.float64, np.int64)
    choices = [*np.arange(-4, 5) / 2, *(specials if np.dtype(dtype).kind == "f" else ())]
    return b.input([b.extent(12), FEATURES], dtype, lambda s, _: b.numbers.choice(choices, s))


def scaling(b: Builder) -> None:
    count, op = b.pick(1, FEATURES), b.word("Scaler Normalizer Binarizer Imputer")
    if op == "Scaler":
        add(b, op, rows(b), offset=numbers(b, count), scale=numbers(b, count))
    elif op == "Normalizer":
        add(b, op, rows(b), norm=b.word("MAX L1 L2"))
    elif op == "Binarizer":
        add(b, op, rows(b, np.float32), **b.since(1, threshold=0.5))
    elif b.flag():
        add(
            b,
            op,
            rows(b, np.int64),
            imputed_value_int64s=b.several(count, 5, 9),
            replaced_value_int64=1,
        )
    else:
        missing = b.pick(np.nan, 0.5)
        x = rows(b, np.float32, (missing,))
        add(b, op, x, imputed_value_floats=numbers(b, count), replaced_value_float=missing)


def lookup(b: Builder) -> None:
    op = b.word("ArrayFeatureExtractor FeatureVectorizer OneHotEncoder LabelEncoder")
    if op == "ArrayFeatureExtractor":
        x = b.pick(rows(b), b.input([FEATURES], np.int64))
        add(b, op, x, b.constant(b.numbers.integers(0, FEATURES, b.pick([2], [3, 1]))))
    elif op == "FeatureVectorizer":
        x = rows(b)
        add(b, op, x, b.input([x.shape[0], 2], x.dtype), inputdimensions=b.several(2, 1, 5))
    elif op == "OneHotEncoder":
        is_total = b.flag()
        add(b, op, rows(b), cats_int64s=[2, -1, 0, 1, -2][: 3 + 2 * is_total], zeros=1 - is_total)
    else:
        keys = b.pick({"keys_int64s": [2, -1, 0]}, {"keys_floats": [0.5, np.nan, -1.0]})
        values = b.pick(
            {"values_int64s": [7, 8, 9]} | b.since(1, default_int64=3),
            {"values_floats": weights(b, 3)} | b.since(1, default_float=0.25),
        )
        x = rows(b, np.int64 if "keys_int64s" in keys else np.float32, (np.nan,))
        add(b, op, x, **keys, **values)


def linear(b: Builder) -> None:
    count = b.between(1, 3)
    chosen: dict[str, Any] = {"post_transform": b.pick(*TRANSFORMS)}
    chosen |= {"coefficients": weights(b, count * FEATURES), "intercepts": weights(b, count)}
    if b.flag():
        add(b, "LinearRegressor", rows(b, np.float32), targets=count, **chosen)
    else:
        labels = [5, 3, 9][: max(count, 2)]
        add(b, "LinearClassifier", rows(b), outputs=2, classlabels_ints=labels, **chosen)


def support_vectors(b: Builder) -> None:
    classes = b.between(2, 4)
    counts, pairs = b.several(classes, 1, 3), classes * (classes - 1) // 2
    chosen: dict[str, Any] = {
        "kernel_type": b.word("LINEAR POLY RBF SIGMOID"),
        "kernel_params": [0.25, 0.5, b.pick(2.0, 3.0)],
        "support_vectors": weights(b, sum(counts) * FEATURES),
    }
    if b.flag():
        count = b.pick(sum(counts), sum(counts), 0)
        chosen |= {"coefficients": weights(b, count or FEATURES), "rho": weights(b, 1)}
        add(b, "SVMRegressor", rows(b, np.float32), n_supports=count, one_class=b.flag(), **chosen)
        return
    chosen |= {"coefficients": weights(b, (classes - 1) * sum(counts)), "rho": weights(b, pairs)}
    chosen |= b.pick({}, {"prob_a": weights(b, pairs), "prob_b": weights(b, pairs)})
    chosen |= {"classlabels_ints": [5, 3, 9, 1][:classes], "post_transform": b.pick(*TRANSFORMS)}
    add(b, "SVMClassifier", rows(b), outputs=2, vectors_per_class=counts, **chosen)


def grown(b: Builder, modes: list[str]) -> list[dict[str, Any]]:
    """One tree's nodes, the root first. A leaf has no mode. A few trees are long chains."""
    is_chain = not b.between(0, 15)
    nodes: list[dict[str, Any]] = [{"room": 40 if is_chain else b.between(0, 5)}]
    for node in nodes:
        if node["room"] > 0:
            node |= {"mode": b.pick(*modes), "feature": b.between(0, FEATURES - 1)}
            node |= {"value": b.pick(*np.arange(-4, 5) / 2, np.inf, -np.inf), "missing": b.flag()}
            if is_chain:
                node |= {"mode": "GT", "value": 9.0 if node["room"] > 2 else 0.0}
            node |= {"true": len(nodes), "false": len(nodes) + 1}
            nodes += [{"room": 0 if is_chain else b.between(0, node["room"] - 1)}]
            nodes += [{"room": node["room"] - 1}]
    return nodes


def tree_inputs(b: Builder, dtype: Any = None) -> Value:
    return rows(b, dtype, (np.nan, np.inf, -np.inf))


def listed_trees(b: Builder) -> None:
    need(b.ml_opset < 5)
    modes = b.pick(["LEQ"], ["LT"], MODES[:-1])
    count, is_classifier, is_dense = b.between(1, 3), b.flag(), b.flag()
    # With votes for each of two classes, ONNX Runtime's labels are not among the model's.
    need(not is_classifier or count != 2)
    nodes, votes = [], []
    for tree in range(b.between(1, 5)):
        for i, node in enumerate(grown(b, modes)):
            nodes.append(node | {"tree": tree, "id": i})
            if "mode" not in node:
                votes += [(tree, i, t) for t in (range(count) if is_dense else [tree % count])]
    fields = {"treeids": "tree", "nodeids": "id", "featureids": "feature", "truenodeids": "true"}
    fields |= {"falsenodeids": "false"} | b.since(1, missing_value_tracks_true="missing")
    chosen: dict[str, Any] = {f"nodes_{k}": [n.get(f, 0) for n in nodes] for k, f in fields.items()}
    chosen["nodes_modes"] = [f"BRANCH_{n['mode']}" if "mode" in n else "LEAF" for n in nodes]
    chosen["nodes_values"] = [float(n.get("value", 0)) for n in nodes]
    kind = "class" if is_classifier else "target"
    for i, name in enumerate(("treeids", "nodeids", "ids")):
        chosen[f"{kind}_{name}"] = [vote[i] for vote in votes]
    chosen[f"{kind}_weights"] = weights(b, len(votes), b.pick(-1, 0))
    chosen |= b.since(1, base_values=weights(b, count), post_transform=b.pick(*TRANSFORMS))
    if is_classifier:
        labels = [5, 3, 9][: max(count, 2)]
        add(
            b,
            "TreeEnsembleClassifier",
            tree_inputs(b),
            outputs=2,
            classlabels_int64s=labels,
            **chosen,
        )
    else:
        chosen |= {"n_targets": count, "aggregate_function": b.word("SUM AVERAGE MIN MAX")}
        add(b, "TreeEnsembleRegressor", tree_inputs(b, np.float32), **chosen)


def linked_trees(b: Builder) -> None:
    need(b.ml_opset >= 5)
    dtype, count = b.pick(np.float32, np.float64), b.between(1, 3)
    forks: list[dict[str, Any]] = []
    roots, leaves = [], 0
    for _ in range(b.between(1, 4)):
        nodes = grown(b, MODES)
        need(len(nodes) > 1)
        roots.append(len(forks))
        for node in nodes:
            node["at"] = len(forks) if "mode" in node else leaves
            forks += [node] if "mode" in node else []
            leaves += "mode" not in node
        for node in forks[roots[-1] :]:
            node |= {side: nodes[node[side]] for side in ("true", "false")}
    chosen: dict[str, Any] = {"tree_roots": roots, "n_targets": count}
    for side in ("true", "false"):
        chosen[f"nodes_{side}nodeids"] = [fork[side]["at"] for fork in forks]
        chosen[f"nodes_{side}leafs"] = [int("mode" not in fork[side]) for fork in forks]
    chosen["nodes_featureids"] = [fork["feature"] for fork in forks]
    chosen["nodes_missing_value_tracks_true"] = [fork["missing"] for fork in forks]
    chosen["leaf_targetids"] = b.several(leaves, 0, count - 1)
    sets = [b.random.sample(range(-2, 3), b.between(1, 4)) for f in forks if f["mode"] == "MEMBER"]
    tensors = {
        "nodes_modes": np.array([MODES.index(fork["mode"]) for fork in forks], np.uint8),
        "nodes_splits": np.array([fork["value"] for fork in forks], dtype),
        "leaf_weights": np.array(weights(b, leaves), dtype),
        "membership_values": np.array([v for each in sets for v in (*each, np.nan)], dtype),
    }
    chosen |= {
        name: numpy_helper.from_array(array) for name, array in tensors.items() if array.size
    }
    chosen |= {"aggregate_function": b.between(0, 3), "post_transform": b.pick(0, 3)}
    x = tree_inputs(b, dtype)
    # ONNX Runtime takes some fractions for members of a set of whole numbers.
    x.arrays = [np.trunc(array) for array in x.arrays]
    add(b, "TreeEnsemble", x, **chosen)


RECIPES: list[Callable[[Builder], None]] = [
    scaling,
    lookup,
    linear,
    support_vectors,
    listed_trees,
    listed_trees,
    linked_trees,
]
