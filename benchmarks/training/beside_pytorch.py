"""Times the RNN-T loss beside torchaudio's, and a loader of JPEGs beside PyTorch's DataLoader.

Both sides get all the cores that this process may use. Each figure is the best of its rounds.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchaudio.functional import rnnt_loss
from torchvision import datasets, io, transforms
from torchvision.transforms import v2

CORES = len(os.sched_getaffinity(0))
# The batch, frames, labels and classes: for characters, and for pieces of words.
TRANSDUCERS = (16, 150, 40, 29), (4, 150, 30, 1024)
IMAGES = 512


def best_of(rounds: int, work: Callable[[], Any]) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def ours(program: Path, task: str, folder: Path, rounds: int) -> Any:
    """A row for each round."""
    command = [str(program), task, str(folder), str(rounds)]
    return np.loadtxt(subprocess.check_output(command, text=True).splitlines(), ndmin=2)


def time_transducer(program: Path, folder: Path, rounds: int, sizes: tuple[int, ...]) -> None:
    batch, frames, labels, classes = sizes
    logits = torch.randn(batch, frames, labels + 1, classes, requires_grad=True)
    # The samples have from 70% of the longest length to all of it.
    shares = torch.linspace(1, 0.7, batch)
    given = {
        "targets": torch.randint(classes - 1, (batch, labels), dtype=torch.int32),
        "frames": (shares * frames).int(),
        "lengths": (shares * labels).int(),
    }
    np.savez(folder / "inputs.npz", logits=logits.detach(), **given)

    def step() -> tuple[Any, Any]:
        loss = rnnt_loss(logits, *given.values())
        return loss.detach(), torch.autograd.grad(loss, logits)[0]

    theirs = best_of(rounds, step)
    own = ours(program, "rnnt", folder, rounds).min()
    loss, gradient = step()
    results = np.load(folder / "results.npz")
    np.testing.assert_allclose(results["loss"], loss, rtol=1e-5)
    # torchaudio's own gradient is only so exact, since it subtracts logarithms near 1,000.
    np.testing.assert_allclose(results["gradient"] * batch, gradient * batch, atol=2e-3)
    print(
        f"RNN-T with its gradient, {list(logits.shape)}: Sinter {own * 1e3:.1f} ms, "
        f"torchaudio {theirs * 1e3:.1f} ms, {theirs / own:.2f} times as fast"
    )


def write_photos(folder: Path) -> None:
    """Noise with a photograph's spectrum, in files of the extents and size of ImageNet's."""
    random = np.random.default_rng(0)
    falloff = np.hypot(*np.meshgrid(np.fft.rfftfreq(500), np.fft.fftfreq(375))) + 0.004
    for kind in range(8):
        noise = np.fft.irfft2(np.fft.rfft2(random.normal(size=(4, 375, 500))) / falloff)
        colours = (noise[:1] + 0.3 * noise[1:]) / noise.std() * 55 + 120
        photo = Image.fromarray(colours.clip(0, 255).astype(np.uint8).transpose(1, 2, 0))
        (folder / str(kind)).mkdir(parents=True)
        for number in range(IMAGES // 8):
            photo.save(folder / f"{kind}/{number}.jpg", quality=87)


def time_loaders(program: Path, folder: Path, rounds: int) -> None:
    write_photos(folder)
    old = [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.PILToTensor(),
    ]
    new = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    sources = {
        "Pillow": datasets.ImageFolder(folder, transforms.Compose(old)),
        "decode_image": datasets.ImageFolder(folder, v2.Compose(new), loader=io.decode_image),
    }
    rates = {}
    for name, source in sources.items():
        loader = torch.utils.data.DataLoader(
            source, 32, True, num_workers=CORES, persistent_workers=True
        )
        rates[name] = IMAGES / best_of(rounds, partial(deque, loader, maxlen=0))
        print(f"JPEGs, DataLoader with {name}: {rates[name]:.0f} a second")
    for task, name in (("early_crop", "random_part"), ("late_crop", "random_resized_crop")):
        seconds, resident = ours(program, task, folder, rounds).T
        rate = IMAGES / seconds.min()
        held = " ".join(f"{each / 2**20:.0f}" for each in resident)
        print(
            f"JPEGs, Sinter with {name}: {rate:.0f} a second, {rate / max(rates.values()):.2f} "
            f"times the faster of those; MiB after each epoch: {held}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="training_bench, from a Release build")
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(CORES)
    print(f"on {CORES} cores")
    with tempfile.TemporaryDirectory() as name:
        for sizes in TRANSDUCERS:
            time_transducer(options.program, Path(name), options.rounds, sizes)
        time_loaders(options.program, Path(name) / "photos", options.rounds)


if __name__ == "__main__":
    main()
