"""The shapes and data of every workload. What each computes is written once for each engine."""

import math
from dataclasses import dataclass, replace
from itertools import product

SHAPE_VARIANTS = ("awkward", "symbolic_leading", "symbolic_reduced")
# Bits for each weight, with a 16-bit scale for every 32 of them.
QUANTIZED_BITS = {"int8": 8.5, "int4": 4.5}
VARIANTS = ("base", "bf16", *SHAPE_VARIANTS, "lazy", *QUANTIZED_BITS, "attention")
# The kernels that are bound by memory, but whose floor takes more than one pass to reach.
TWO_PASS_KERNELS = ("layernorm_bwd", "logsumexp_grad")
ATTENTION_TOKENS = (128, 512, 2048, 8192)
ELEMENT_BYTES = {"f32": 4, "bf16": 2}
KERNEL_PEERS = ("eager", "compile", "jax")
MODEL_PEERS = ("eager", "compile", "onnxruntime")
# Their data decide their sizes. peers/whole_models.py writes them.
WHOLE_MODELS = ("piper", "ssdlite_few", "ssdlite_many")


@dataclass(frozen=True)
class Input:
    """Uniform in [low, low + span). The span is a power of two, so every engine rounds alike."""

    shape: tuple[int, ...]
    low: float = -2.0
    span: float = 4.0
    # Sinter compiles for any extent of these axes. Peers always get fixed shapes, their best.
    symbolic_axes: tuple[int, ...] = ()
    # Rounded down to integers, for tokens and labels.
    is_index: bool = False
    # In place of the case's, or of the engine's own type for indices. A boolean is true from 1 on.
    dtype: str | None = None
    # Random bits for each element, up to 24.
    bits: int = 16
    # Added along the diagonal.
    diagonal: float = 0.0


@dataclass(frozen=True)
class Case:
    name: str
    inputs: tuple[Input, ...]
    variant: str = "base"
    dtype: str = "f32"
    fewest_bytes: int = 0
    operations: int = 0
    # The product of its extents, for comparing speeds between shapes.
    points: int = 0
    in_mean: bool = True
    is_model: bool = False
    # The folder that peers/export.py writes its weights to, if it has one.
    files: str = ""
    peers: tuple[str, ...] = KERNEL_PEERS
    # In place of the usual one for its dtype.
    tolerance: float | None = None

    def label(self) -> str:
        return self.name if self.variant == "base" else f"{self.name} {self.variant}"

    def plain(self) -> "Case":
        """The same sums, with fixed shapes and whole weights."""
        inputs = tuple(replace(item, symbolic_axes=()) for item in self.inputs)
        return replace(self, inputs=inputs, variant="base")


@dataclass(frozen=True)
class Kernel:
    """A workload over named axes: r for rows, c for columns, k for centres."""

    name: str
    extents: dict[str, int]
    inputs: tuple[str, ...]
    # How often it must read or write a tensor of the first input's size.
    passes: int
    # For a workload that reduces nothing, its last axis.
    reduced: str = "c"
    operations_per_point: int = 0
    # Inputs that must be positive.
    positive: tuple[int, ...] = ()
    in_mean: bool = True

    def is_single_pass(self) -> bool:
        is_bound_by_memory = self.passes > 0 and not self.operations_per_point
        return is_bound_by_memory and self.name not in TWO_PASS_KERNELS


def kernels(rows: int) -> list[Kernel]:
    wide = {"r": rows, "c": 4096}
    points = {"r": 16 * rows, "c": 16, "k": 64}
    return [
        Kernel("bias_gelu_add", wide, ("rc", "c", "rc"), 3),
        Kernel("softmax_4096", wide, ("rc",), 2),
        Kernel("softmax_64", {"r": 64 * rows, "c": 64}, ("rc",), 2),
        Kernel("layernorm", wide, ("rc", "c", "c"), 2),
        Kernel("layernorm_bwd", wide, ("rc", "c", "c", "rc"), 3),
        Kernel("logsumexp_grad", {"r": rows // 4, "c": 50257}, ("rc",), 2),
        Kernel("adam", wide, ("rc", "rc", "rc", "rc"), 7, positive=(3,)),
        Kernel("sum_columns", wide, ("rc",), 1, reduced="r"),
        Kernel("sum_all", wide, ("rc",), 1),
        Kernel("transpose_add", wide, ("rc", "cr"), 3),
        Kernel("nearest_centre", points, ("rc", "kc"), 1, operations_per_point=3),
        Kernel("tiny_chain", {"r": 1024}, ("r",), 0, reduced="r", in_mean=False),
    ]


def next_prime(number: int) -> int:
    number += 1
    while any(number % divisor == 0 for divisor in range(2, math.isqrt(number) + 1)):
        number += 1
    return number


def kernel_case(kernel: Kernel, variant: str) -> Case:
    extents = kernel.extents
    if variant == "awkward":
        extents = {axis: next_prime(extent) for axis, extent in extents.items()}
    symbol = {"symbolic_leading": "r", "symbolic_reduced": kernel.reduced}.get(variant)
    inputs = []
    for index, axes in enumerate(kernel.inputs):
        item = Input(
            tuple(extents[axis] for axis in axes),
            symbolic_axes=tuple(at for at, axis in enumerate(axes) if axis == symbol),
        )
        inputs.append(replace(item, low=0.5, span=1.0) if index in kernel.positive else item)
    dtype = "bf16" if variant == "bf16" else "f32"
    return Case(
        kernel.name,
        tuple(inputs),
        variant,
        dtype,
        fewest_bytes=kernel.passes * ELEMENT_BYTES[dtype] * math.prod(inputs[0].shape),
        operations=kernel.operations_per_point * math.prod(extents.values()),
        points=math.prod(extents.values()),
        in_mean=kernel.in_mean and variant != "bf16",
    )


# The matrices of GPT-2: twelve blocks, and the output layer.
GPT2_WEIGHTS = 12 * 12 * 768 * 768 + 50257 * 768


def indices(*shape: int, below: int = 32768) -> Input:
    return Input(shape, low=0.0, span=float(below), is_index=True)


def decode_case(device: str, dtype: str, variant: str) -> Case:
    """Each step reads its best token back, but is fed a given one, so that engines stay comparable
    when rounding breaks a tie differently."""
    peers = MODEL_PEERS if variant == "base" else ()
    bits = QUANTIZED_BITS.get(variant, 8 * ELEMENT_BYTES[dtype])
    return Case(
        "gpt2_decode",
        (indices(32), indices(256)),
        variant,
        dtype,
        fewest_bytes=int((1 + 256) * GPT2_WEIGHTS * bits / 8),
        in_mean=variant == "base",
        is_model=True,
        files="gpt2",
        peers=(*peers, "llama") if device == "cpu" else peers,
    )


def model_cases(device: str, dtype: str) -> list[Case]:
    def model(name: str, files: str, *inputs: Input) -> Case:
        return Case(name, inputs, dtype=dtype, is_model=True, files=files, peers=MODEL_PEERS)

    def imported(name: str, network: str, item: Input) -> Case:
        return model(name, f"{network}-{dtype}-{item.shape[0]}", item)

    def trained(case: Case) -> Case:
        return replace(case, peers=("eager", "compile"))

    def gpt2(name: str, passes: int, *inputs: Input) -> Case:
        return replace(
            model(name, "gpt2", *inputs),
            fewest_bytes=passes * GPT2_WEIGHTS * ELEMENT_BYTES[dtype],
            operations=passes * 2 * GPT2_WEIGHTS * math.prod(inputs[0].shape),
        )

    on_cpu = device == "cpu"
    image = Input((1, 3, 224, 224))
    batch = indices(2, 128) if on_cpu else indices(8, 1024)
    return [
        imported("resnet18", "resnet18", image),
        imported("mobilenet_v2", "mobilenet_v2", image)
        if on_cpu
        else imported("resnet18_64", "resnet18", Input((64, 3, 224, 224))),
        imported("minilm", "minilm", indices(1, 128, below=16384)),
        gpt2("gpt2_forward", 1, indices(1, 128) if on_cpu else batch),
        trained(gpt2("gpt2_backward", 3, batch, batch)),
        trained(model("mlp_step", "", Input((32, 784)), indices(32, below=8))),
        decode_case(device, dtype, "base"),
    ]


def whole_model_cases() -> list[Case]:
    phonemes = Input((1, 100), low=14.0, span=32.0, is_index=True)
    picture = Input((3, 300, 400), low=0.0, span=1.0)
    return [
        Case(name, (item,), is_model=True, files=name, peers=("onnxruntime",))
        for name, item in zip(WHOLE_MODELS, (phonemes, picture, picture), strict=True)
    ]


def attention_cases(device: str) -> list[Case]:
    """12 heads of 64, at any length. A gradient's time includes its forward pass."""
    cases = []
    for tokens, is_causal, has_gradient in product(ATTENTION_TOKENS, (False, True), (False, True)):
        batch = 1 if device == "cpu" else max(8192 // tokens, 1)
        item = Input((batch, 12, tokens, 64), symbolic_axes=(2,))
        products = 7 if has_gradient else 2
        cases.append(
            Case(
                f"attention{'_causal' * is_causal}{'_bwd' * has_gradient}_{tokens}",
                (item,) * (4 if has_gradient else 3),
                "attention",
                operations=products * (1 if is_causal else 2) * tokens * math.prod(item.shape),
                in_mean=False,
                peers=("eager",),
            )
        )
    return cases


def rows_for(device: str) -> int:
    return 2048 if device == "cpu" else 16384


def all_cases(device: str, variants: list[str], model_dtype: str) -> list[Case]:
    cases = [
        kernel_case(kernel, variant)
        for kernel in kernels(rows_for(device))
        for variant in ("base", *SHAPE_VARIANTS, *(["lazy"] if kernel.name == "tiny_chain" else []))
    ]
    if device == "cuda":
        cases += [kernel_case(k, "bf16") for k in kernels(rows_for(device)) if k.is_single_pass()]
    cases += model_cases(device, model_dtype)
    if (device, model_dtype) == ("cpu", "f32"):
        cases += whole_model_cases()
    cases += [decode_case(device, model_dtype, variant) for variant in QUANTIZED_BITS]
    cases += attention_cases(device)
    return [case for case in cases if case.variant in variants]


def base_of(case: Case, device: str) -> Case:
    return next(kernel_case(k, "base") for k in kernels(rows_for(device)) if k.name == case.name)


def bandwidth_probes(device: str) -> list[Case]:
    tensor = Input((rows_for(device), 4096))
    size = ELEMENT_BYTES["f32"] * math.prod(tensor.shape)
    return [
        Case("negate", (tensor,), fewest_bytes=2 * size),
        Case("add", (tensor, tensor), fewest_bytes=3 * size),
    ]


def rate_probe(device: str, dtype: str) -> Case:
    side = 2048 if device == "cpu" else 8192
    matrix = Input((side, side))
    return Case("matmul", (matrix, matrix), dtype=dtype, operations=2 * side**3)
