"""Writes the files of the tests beside this script. It needs pyarrow and torchvision."""

import datetime
import decimal
import io
import json
import wave
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F

FILES = Path(__file__).with_name("files")


def image_of(number: int) -> dict[str, Any]:
    file = io.BytesIO()
    Image.new("RGB", (3, 2), (number, 100, 200)).save(file, "PNG")
    return {"bytes": file.getvalue(), "path": f"{number}.png"}


def sound_of(number: int) -> dict[str, Any]:
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes([0, number]) * (number + 1))
    return {"bytes": file.getvalue(), "path": f"{number}.wav"}


def hub_data_set() -> None:
    """As Hugging Face's `datasets` lays one out."""
    features = {
        "image": {"_type": "Image"},
        "label": {"names": ["cat", "dog", "eel"], "_type": "ClassLabel"},
        "audio": {"sampling_rate": 8000, "_type": "Audio"},
    }
    notes = {"huggingface": json.dumps({"info": {"features": features}})}
    shards = {
        "train-00000-of-00002": (0, 4),
        "train-00001-of-00002": (4, 7),
        "test-00000-of-00001": (7, 9),
    }
    (FILES / "hub/data").mkdir(parents=True, exist_ok=True)
    for name, bounds in shards.items():
        rows = [
            {"image": image_of(i), "label": i % 3, "audio": sound_of(i)} for i in range(*bounds)
        ]
        table = pa.Table.from_pylist(rows).replace_schema_metadata(notes)
        pq.write_table(table, FILES / f"hub/data/{name}.parquet", 3, write_statistics=False)


def tables() -> None:
    kinds = {
        "small": pa.array([-1, None, 3], pa.int8()),
        "real": [0.5, 1e300, float("nan")],
        "price": [decimal.Decimal("1.25"), decimal.Decimal("-2.50"), None],
        "flag": [True, False, True],
        "word": pa.array(["b", "ä", "b"]).dictionary_encode(),
        "text": pa.array(["one", "", None], pa.large_string()),
        "tokens": [[1, 2, 3], [], None],
        "grid": [[[1.0, 2.0], [3.0, 4.0]], [], [[1.0], [2.0, 3.0]]],
        "answer": [{"start": 4, "end": 6}, None, {"start": 1, "end": 2}],
        "day": [datetime.date(2024, 1, 2)] * 3,
    }
    pq.write_table(
        pa.table(kinds), FILES / "kinds.parquet", compression="zstd", write_statistics=False
    )
    how = {
        "use_dictionary": False,
        "column_encoding": "DELTA_BINARY_PACKED",
        "write_statistics": False,
    }
    pq.write_table(pa.table({"number": range(3000)}), FILES / "numbers.parquet", 700, **how)


def augmentations() -> None:
    torch.manual_seed(0)
    image = torch.randint(256, (3, 9, 14), dtype=torch.uint8)
    real = image.double() / 255
    # With a border, torchvision blends the edges with the fill just as we do.
    bordered = F.pad(real, 20)
    moved = F.affine(bordered, 30, [2, -3], 1.25, [10, 0], InterpolationMode.BILINEAR)
    results = {
        "resize": F.resize(real, [4, 19]),
        "nearest": F.resize(real, [4, 19], InterpolationMode.NEAREST_EXACT),
        "center_crop": F.center_crop(real, [4, 7]),
        "affine": F.center_crop(moved, [9, 14]),
        "brightness": F.adjust_brightness(real, 1.3),
        "contrast": F.adjust_contrast(real, 0.6),
        "saturation": F.adjust_saturation(real, 1.7),
        "hue_up": F.adjust_hue(real, 0.45),
        "hue_down": F.adjust_hue(real, -0.45),
        "grey": F.rgb_to_grayscale(real, 3),
    }
    stored = {name: (255 * result).float().contiguous() for name, result in results.items()}
    save_file({"image": image, **stored}, FILES / "torchvision.safetensors")


if __name__ == "__main__":
    hub_data_set()
    tables()
    augmentations()
