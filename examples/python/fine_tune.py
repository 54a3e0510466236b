"""Fine-tunes a language model on the paragraphs of a text file, with Tegula's attention and then with PyTorch's.

Both start from the same weights and see the same padded batches. Their dropout differs, so their losses do a little.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tegula.transformers  # noqa: F401 (it registers "tegula")


def batches_of(options: argparse.Namespace) -> list[dict[str, torch.Tensor]]:
    paragraphs = [each for each in options.text.read_text(encoding="utf-8").split("\n\n") if len(each.split()) > 1]
    if not paragraphs:
        raise SystemExit(f"{options.text} has no paragraph of two words or more")
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    chosen = torch.randint(len(paragraphs), (options.steps, options.batch), generator=torch.Generator().manual_seed(0))
    batches = []
    for numbers in chosen:
        texts = [paragraphs[number] for number in numbers]
        batch = tokenizer(texts, padding="max_length", truncation=True, max_length=options.length, return_tensors="pt")
        labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
        batches.append({"input_ids": batch.input_ids, "attention_mask": batch.attention_mask, "labels": labels})
    return batches


def train(name: str, implementation: str, batches: list[dict[str, torch.Tensor]]) -> str:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    model: Any = AutoModelForCausalLM.from_pretrained(name, attn_implementation=implementation)
    model.to(device).train()
    optimiser = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    losses, seconds = [], []
    for batch in batches:
        start = time.perf_counter()
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = model(**{key: x.to(device) for key, x in batch.items()}, use_cache=False).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        # Reading the loss waits for the GPU.
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    tenth = max(len(losses) // 10, 1)
    first, last = statistics.mean(losses[:tenth]), statistics.mean(losses[-tenth:])
    return f"loss {first:.3f} at first, {last:.3f} at last; {1000 * statistics.median(seconds):.1f} ms a step"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="its paragraphs are separated by empty lines")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on Hugging Face's hub, or a folder")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--length", type=int, default=256, help="each paragraph is cut or padded to so many tokens")
    options = parser.parse_args()
    if not options.text.is_file():
        parser.error(f"there is no file {options.text}")
    if min(options.steps, options.batch, options.length - 1) < 1:
        parser.error("--steps and --batch must be at least 1, and --length at least 2")
    batches = batches_of(options)
    for implementation in ("tegula", "sdpa"):
        print(f"{implementation:8}{train(options.model, implementation, batches)}", flush=True)


if __name__ == "__main__":
    main()
