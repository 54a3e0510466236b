"""attn_implementation="tegula" beside "sdpa", on small models with random weights."""

import re
import runpy
import sys

import pytest
import torch
from torch.testing import assert_close

pytest.importorskip("transformers")

from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AttentionInterface, AutoModelForCausalLM, GPT2Config, LlamaConfig, PreTrainedTokenizerFast

import tegula.transformers

WORDS = ["<end>", "tiles", "cover", "the", "roof", "and", "rain", "runs", "off"]
TOKENS = {"vocab_size": len(WORDS), "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}


@pytest.fixture(autouse=True)
def _one_thread():
    """On tensors this small, PyTorch's threads only wait for each other, and for long if the machine is busy."""
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(count)


def gpt2():
    dropouts = {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
    return GPT2Config(n_layer=2, n_embd=32, n_head=4, n_positions=32, initializer_range=0.3, **dropouts, **TOKENS)


def llama():
    """Its heads are grouped."""
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    return LlamaConfig(
        num_hidden_layers=2, hidden_size=32, intermediate_size=32, initializer_range=0.3, **heads, **TOKENS
    )


def both(config, device):
    for implementation in ("tegula", "sdpa"):
        torch.manual_seed(0)
        yield AutoModelForCausalLM.from_config(config(), attn_implementation=implementation).to(device)


def padded_batch(device):
    """One row is padded on the left, and one on the right."""
    mask = torch.ones(3, 8, dtype=torch.long, device=device)
    mask[0, :3] = mask[1, 6:] = 0
    return torch.randint(1, len(WORDS), mask.shape, device=device) * mask, mask


def test_gradients_on_a_padded_batch_match(device, monkeypatch):
    shapes, attention = [], tegula.transformers.attention
    monkeypatch.setattr(
        tegula.transformers, "attention", lambda *x, **named: shapes.append(x[3].shape) or attention(*x, **named)
    )
    ids, mask = padded_batch(device)
    # What follows padding is predicted from a row that sees nothing, and that row's result is not defined.
    labels = ids.masked_fill(mask * mask.roll(1, 1) == 0, -100)
    found = []
    for model in both(gpt2, device):
        loss = model(ids, attention_mask=mask, labels=labels).loss
        found.append([loss, *torch.autograd.grad(loss, list(model.parameters()))])
    assert_close(*found, rtol=1e-3, atol=1e-5)
    # Each layer passed only the padding, and not a mask for every query.
    assert shapes == [(3, 1, 1, 8)] * 2


@pytest.mark.parametrize(("rows", "cache"), [([0, 2], "dynamic"), ([2, 2], "dynamic"), ([0, 2], "static")])
def test_generation_with_a_cache_matches(rows, cache, device):
    ids, mask = (x[rows] for x in padded_batch(device))
    options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True, "disable_compile": True}
    ours, theirs = (
        model.eval().generate(ids, attention_mask=mask, cache_implementation=cache, eos_token_id=None, **options).logits
        for model in both(llama, device)
    )
    assert len(ours) == 3
    assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_a_prompt_can_continue_a_cache(device):
    ids, _ = padded_batch(device)
    model, _ = both(llama, device)
    with torch.no_grad():
        cache = model(ids[1:, :4], use_cache=True).past_key_values
        assert_close(model(ids[1:, 4:], past_key_values=cache).logits, model(ids[1:]).logits[:, 4:], rtol=0, atol=1e-4)


def test_a_bias_of_positions_is_added_and_soft_capping_is_refused(device):
    q, k, v = torch.randn(3, 2, 4, 8, 8, device=device)
    module, bias, seen = torch.nn.Module(), torch.randn(1, 4, 8, 8, device=device), torch.rand(8, device=device) < 0.8
    ours = AttentionInterface()["tegula"]
    found, _ = ours(module, q, k, v, seen.expand(2, 1, 8, 8), position_bias=bias)
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, bias.masked_fill(~seen, -torch.inf))
    assert_close(found, expected.transpose(1, 2))
    with pytest.raises(NotImplementedError, match="soft-capping"):
        ours(module, q, k, v, None, softcap=30.0)


def test_the_example_trains_alike_with_both(root, tmp_path, monkeypatch, capsys):
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<end>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>").save_pretrained(tmp_path)
    next(both(gpt2, "cpu")).save_pretrained(tmp_path)
    (tmp_path / "text.txt").write_text("tiles cover the roof\n\nand rain runs off the tiles\n")
    options = ["--model", str(tmp_path), "--steps", "40", "--batch", "3", "--length", "8"]
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", str(tmp_path / "text.txt"), *options])
    runpy.run_path(str(root / "examples/python/fine_tune.py"), run_name="__main__")
    losses = re.findall(r"(\w+) +loss (\S+) at first, (\S+) at last; \S+ ms a step", capsys.readouterr().out)
    assert [name for name, _, _ in losses] == ["tegula", "sdpa"]
    ours, theirs = ([float(first), float(last)] for _, first, last in losses)
    assert ours[1] < ours[0]
    assert ours == pytest.approx(theirs, abs=0.05)
