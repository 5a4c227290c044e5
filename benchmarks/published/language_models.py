"""Compares examples/llama with transformers: a published model, and small seeded ones of each kind.

Run it with the peers' Python, after `./dev build`. Its status is 1 if any model differs.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "examples" / "llama"
PROMPT = "In 1905, a clerk in Bern wrote four papers.\n\n  They didn't agree: naïve 光 —"
TOKENS = 16
SMALL = {
    "vocab_size": 49152,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "initializer_range": 0.2,
}
STRETCH = {"rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
KINDS: dict[str, dict[str, Any]] = {
    "llama": {"attention_bias": True, "mlp_bias": True, "rope_parameters": STRETCH | LLAMA3},
    "qwen2": {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    "qwen3": {"head_dim": 32, "rope_parameters": STRETCH | {"rope_type": "yarn"}},
    "mistral": {"sliding_window": 6},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_moe": {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 32},
}


def agrees(name: str, folder: Path, tokenizer: Any, scratch: Path) -> bool:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = tokenizer(PROMPT, return_tensors="pt").input_ids
    with torch.no_grad():
        logits = model(tokens).logits[0].numpy()
    drawn = model.generate(tokens, max_new_tokens=TOKENS, do_sample=False)[0, tokens.shape[1] :]
    file = scratch / "logits.npy"
    command = [str(PROGRAM), str(folder), PROMPT, "--tokens", str(TOKENS), "--logits", str(file)]
    ours = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.decode()
    error = float(abs(np.load(file) - logits).max() / abs(logits).max())
    is_same = ours == tokenizer.decode(drawn, skip_special_tokens=True) + "\n"
    print(f"{name}: logits within {error:.1e}; the text {'agrees' if is_same else 'DIFFERS'}")
    return bool(is_same and error < 1e-4)


def main() -> int:
    published = Path(
        snapshot_download(
            "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
        )
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(published)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        results = [agrees("SmolLM2", published, tokenizer, scratch)]
        for kind, settings in KINDS.items():
            torch.manual_seed(0)
            config = transformers.AutoConfig.for_model(kind, **SMALL, **settings)
            model = transformers.AutoModelForCausalLM.from_config(config)
            for parameter in model.parameters():
                if parameter.ndim == 1:
                    parameter.data += torch.randn_like(parameter) / 4
            model.save_pretrained(scratch / kind)
            (scratch / kind / "tokenizer.json").symlink_to(published / "tokenizer.json")
            results.append(agrees(kind, scratch / kind, tokenizer, scratch))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
