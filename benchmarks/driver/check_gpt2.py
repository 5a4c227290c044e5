"""Compares examples/gpt2 with PyTorch and transformers, on a published model."""

import random
import tempfile
from pathlib import Path

from driver.engine import Engine

PROMPT = "Alan Turing theorized that computers would one day become"
NEW_TOKENS = 50
TOLERANCE = 1e-4

AWKWARD_TEXTS = [
    "",
    " ",
    "Hello,   world!\r\n\r\n\tIt's 3.14; they'll've DON'T ''s  ",
    "naïve café Ünïcödé e\u0301 ß İı ǅ ﬁ",
    "日本語のテキスト、한국어, العربية, עברית, हिन्दी, ไทย",
    "👩\u200d👩\u200d👧 🇳🇿 ☃\ufe0f 𝔘𝔫𝔦 \U0010ffff \ufffd \ufeff",
    "a\u00a0b \u2003c\u2028\u2029d \u180e e\u0085 f\u200b g\u3000\u3000h \x1c\x1f i",
    "½ ² Ⅷ ٣٤ 〇 1,000,000 \x00\x01\x7f\u00ad",
    "one<|endoftext|> two <|endoftext|><|endoftext|>three <|endoftext",
    "a" * 1001 + " " * 100 + "=" * 333,
]


def texts_to_tokenize() -> list[str]:
    chance = random.Random(0)
    letters = sorted(set("".join(AWKWARD_TEXTS))) + list("    ''stdm")
    return AWKWARD_TEXTS + ["".join(chance.choices(letters, k=40)) for _ in range(1000)]


def check_gpt2(sinter: Engine, folder: Path) -> bool:
    texts = [PROMPT, *texts_to_tokenize()]
    with tempfile.TemporaryDirectory() as scratch:
        logits_file = Path(scratch) / "logits.safetensors"
        request = {"folder": str(folder), "logits_file": str(logits_file), "texts": texts}
        ours = sinter.ask(request | {"name": "check_gpt2", "prompt": PROMPT, "count": NEW_TOKENS})
        if "error" in ours:
            print(f"Sinter failed: {ours['error']}")
            return False

        # Imported late: the rest of the driver runs without them.
        import safetensors.torch
        import torch
        import transformers

        logits = safetensors.torch.load(logits_file.read_bytes())["logits"]

    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    wrong = [t for t, got in zip(texts, ours["encoded"], strict=True) if tokenizer.encode(t) != got]
    print(f"Texts tokenized alike: {len(texts) - len(wrong)} of {len(texts)}")
    for text in wrong[:5]:
        print(f"  not {text!a}")

    model = transformers.GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32).eval()
    tokens = ours["tokens"]
    with torch.inference_mode():
        expected = model(torch.tensor([tokens])).logits
    error = float(((logits - expected).abs().amax(-1) / expected.abs().amax(-1)).max())
    print(f"Relative error of the logits, at the worst of {len(tokens)} positions: {error:.1e}")

    # If PyTorch chooses each of our tokens after those before it, its own text is the same.
    start = len(tokenizer.encode(PROMPT))
    choices = expected[0, start - 1 : -1].argmax(-1).tolist()
    same = sum(a == b for a, b in zip(choices, tokens[start:], strict=True))
    print(f"Greedy tokens alike: {same} of {NEW_TOKENS}")
    print(tokenizer.decode(tokens))

    passed = not wrong and error <= TOLERANCE and same == NEW_TOKENS
    print("Passed" if passed else "FAILED")
    return passed
