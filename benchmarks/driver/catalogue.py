"""What each network of peers/architectures.py takes."""

from dataclasses import dataclass, field

PICTURE = (3, 224, 224)


@dataclass(frozen=True)
class Architecture:
    # Of one sample.
    shape: tuple[int, ...]
    gpu_batch: int = 32
    gpu_shape: tuple[int, ...] | None = None
    free_axes: dict[int, str] = field(default_factory=lambda: {0: "batch"})
    has_batch_norms: bool = False
    has_attention: bool = False
    takes_tokens: bool = False


WITH_BATCH_NORMS = Architecture(PICTURE, has_batch_norms=True)
SEQUENCES = {0: "batch", 1: "length"}

ARCHITECTURES = {
    "resnet50": WITH_BATCH_NORMS,
    "efficientnet_b0": WITH_BATCH_NORMS,
    "regnet_y_800mf": WITH_BATCH_NORMS,
    "convnext_tiny": Architecture(PICTURE),
    "swin_t": Architecture(PICTURE, has_attention=True),
    "vit": Architecture(PICTURE, has_attention=True),
    "unet": Architecture((3, 128, 128), 8, (3, 256, 256), {0: "batch", 2: "height", 3: "width"}),
    "bert": Architecture((384,), free_axes=SEQUENCES, has_attention=True, takes_tokens=True),
    "llama": Architecture((512,), 4, (2048,), SEQUENCES, has_attention=True, takes_tokens=True),
    "whisper": Architecture((80, 3000), 8, has_attention=True),
    "lstm": Architecture((200, 512), free_axes=SEQUENCES),
    "densenet121": WITH_BATCH_NORMS,
    "mobilenet_v3_large": WITH_BATCH_NORMS,
    "resnext50_32x4d": WITH_BATCH_NORMS,
    "shufflenet_v2_x1_0": WITH_BATCH_NORMS,
    "deeplab": Architecture((3, 320, 320), 8, has_batch_norms=True),
    "wav2vec2": Architecture((32000,), 8, has_attention=True),
}
