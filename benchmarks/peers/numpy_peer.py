"""NumPy, for the operations that it has."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from peers.arrays import describe, inputs_of
from peers.serve import Message, Work, measure, serve


def neighbours(x: Any) -> Any:
    return np.roll(x, 1, 0) + np.roll(x, -1, 0) + np.roll(x, 1, 1) + np.roll(x, -1, 1)


def wave(now: Any) -> Any:
    before = now
    for _ in range(1000):
        before, now = now, 2 * now - before + 0.2 * (neighbours(now) - 4 * now)
    return now


def mel_spectrogram(signals: Any, filters: Any) -> Any:
    padded = np.pad(signals, ((0, 0), (200, 200)), "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 400, -1)[:, ::160]
    spectrum = np.fft.rfft(frames * np.hanning(401)[:-1].astype(np.float32))
    return np.log(filters @ (spectrum.real**2 + spectrum.imag**2).swapaxes(1, 2) + 1e-6)


def scatter_add_rows(x: Any, at: Any, rows: Any) -> Any:
    result = x.copy()
    np.add.at(result, at, rows)
    return result


def embedding_sgd(tokens: Any, table: Any) -> Any:
    rows = table[tokens]
    np.subtract.at(table, tokens, 0.2 * rows)
    return np.asarray(np.square(rows).sum())


OPERATIONS: dict[str, Callable[..., Any]] = {
    "top_40": lambda x: np.sort(np.partition(x, -40)[:, -40:])[:, ::-1],
    "sort": np.sort,
    "median": lambda x: np.median(x, -1),
    "cumsum": np.cumsum,
    "rfft_and_back": lambda x: np.fft.irfft(np.fft.rfft(x)),
    "mel_spectrogram": mel_spectrogram,
    "cholesky": np.linalg.cholesky,
    "solve": np.linalg.solve,
    "inv": np.linalg.inv,
    "qr": lambda x: np.matmul(*np.linalg.qr(x)),
    "rolls": neighbours,
    "wave": wave,
    "embedding_sgd": embedding_sgd,
    "scatter_add_rows": scatter_add_rows,
    "histogram": lambda bins, at: bins + np.bincount(at, minlength=len(bins)),
}


def answer(request: Message) -> Message:
    call = functools.partial(OPERATIONS[request["name"]], *inputs_of(request))
    return measure(lambda: Work(lambda: [call()]), describe, request)


if __name__ == "__main__":
    serve(np.__version__, answer)
