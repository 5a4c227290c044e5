"""Writes metric_values.safetensors beside this script. It needs scikit-learn and TorchMetrics.

Each result is that of all 24 samples at once.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save_file
from sklearn import metrics
from torchmetrics.functional import image, text

values: dict[str, Any] = {}
random = np.random.default_rng(0)
AVERAGES = "macro", "micro", "weighted", None
# metrics_test.cpp has the same.
SAID = ["the cat sat\u00a0on  the mat", "", "grüße aus köln", "a b c d e f g h i"]
MEANT = ["the cat sat on a mat", "nothing was heard", "grüsse aus köln", "b d"]


def add_rates(name: str, labels: Any, choices: Any, columns: int, averages: Any) -> None:
    """A row each for precision, recall and F2."""
    for average in averages:
        listed = range(columns) if average is None else None
        rates = metrics.precision_recall_fscore_support(
            labels, choices, beta=2, labels=listed, average=average, zero_division=0
        )
        values[f"{name}/rates/{average}"] = rates[:3]


def classes() -> None:
    # Scores tie. The last class is never the label or the choice.
    scores = random.integers(1, 9, (24, 5)) / 8
    scores[:, 4] = 0
    labels = random.choice([0, 0, 1, 2, 2, 3, -100], 24)
    values.update({"classes/scores": scores, "classes/labels": labels})
    scores, labels = scores[labels >= 0], labels[labels >= 0]
    add_rates("classes", labels, scores.argmax(1), 5, AVERAGES)
    values["classes/confusion"] = metrics.confusion_matrix(
        labels, scores.argmax(1), labels=range(5)
    )
    marks = np.eye(5)[labels]
    for average in ("macro", "weighted"):
        values[f"classes/auroc/{average}"] = metrics.roc_auc_score(
            marks[:, :4], scores[:, :4], average=average
        )
    values["classes/auroc/micro"] = metrics.roc_auc_score(marks, scores, average="micro")
    each = metrics.roc_auc_score(marks[:, :4], scores[:, :4], average=None)
    values["classes/auroc/None"] = [*each, np.nan]
    # Of equal scores, scikit-learn takes the last to be greater.
    values["classes/top2"] = metrics.top_k_accuracy_score(
        4 - labels, scores[:, ::-1], k=2, labels=range(5)
    )
    values["classes/perplexity"] = text.perplexity(
        torch.tensor(scores)[None], torch.tensor(labels)[None]
    )


def decisions() -> None:
    scores, labels = random.integers(0, 9, (24, 3)) / 8, random.integers(0, 2, (24, 3))
    values.update({"decisions/scores": scores, "decisions/labels": labels})
    add_rates("decisions", labels, scores > 0.5, 3, AVERAGES)
    values["decisions/confusion"] = metrics.multilabel_confusion_matrix(labels, scores > 0.5)
    for average in AVERAGES:
        values[f"decisions/auroc/{average}"] = metrics.roc_auc_score(
            labels, scores, average=average
        )
    add_rates("binary", labels[:, 0], scores[:, 0] > 0.5, 1, ["binary"])
    values["binary/auroc"] = metrics.roc_auc_score(labels[:, 0], scores[:, 0])


def texts() -> None:
    values["wer"] = text.word_error_rate(SAID, MEANT)
    values["cer"] = text.char_error_rate(SAID, MEANT)
    said, meant = random.integers(0, 4, (24, 7)), random.integers(0, 4, (24, 5))
    values.update({"tokens/said": said, "tokens/meant": meant})
    lines = ([re.sub("[^1-9 ]", "", str(row)) for row in rows] for rows in (said, meant))
    values["tokens/rate"] = text.word_error_rate(*lines)


def images() -> None:
    clean = random.integers(0, 256, (24, 1, 12, 13)).astype(np.uint8)
    noise = random.normal(size=clean.shape) * np.arange(24).reshape(-1, 1, 1, 1) * 3
    noisy = (clean + noise).clip(0, 255).astype(np.uint8)
    values.update({"images/clean": clean, "images/noisy": noisy})
    pair = torch.tensor(noisy).double(), torch.tensor(clean).double()
    values["images/psnr"] = image.peak_signal_noise_ratio(*pair, 255.0)
    # The paper has only the windows that lie inside the image.
    _, whole = image.structural_similarity_index_measure(
        *pair, data_range=255.0, return_full_image=True
    )
    values["images/ssim"] = whole[..., 5:-5, 5:-5].mean()


def main() -> None:
    for make in (classes, decisions, texts, images):
        make()
    arrays = {name: np.array(np.asarray(value), order="C") for name, value in values.items()}
    save_file(arrays, Path(__file__).with_name("metric_values.safetensors"))


if __name__ == "__main__":
    main()
