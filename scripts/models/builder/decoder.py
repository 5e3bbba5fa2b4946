"""A language model that takes and returns its cache of keys and values."""

from pathlib import Path

import torch
from exporters import TOKEN_AXES, Exporter, Flat, Inputs
from layout import TOKENIZER, copy_files
from precisions import save_all
from transformers import AutoModelForCausalLM, DynamicCache


def decode(model: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    cache = [inputs.pop(name) for name in list(inputs) if name.startswith("past")]
    past = tuple(zip(cache[::2], cache[1::2]))
    # GPT-2 takes its cache as tuples, and Llama as an object.
    if model._supports_cache_class:
        past = DynamicCache.from_legacy_cache(past)
    output = model(**inputs, past_key_values=past, use_cache=True)
    return [output.logits, *(tensor for layer in output.past_key_values for tensor in layer)]


def build(folder: Path, repository: str, export: Exporter) -> None:
    copy_files(repository, ["config.json", "generation_config.json", *TOKENIZER], folder)
    model = AutoModelForCausalLM.from_pretrained(repository, attn_implementation="eager")
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    width = config.hidden_size // config.num_attention_heads
    cache = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ["key", "value"]]
    inputs: Inputs = {
        "input_ids": (torch.ones(2, 4, dtype=torch.int64), TOKEN_AXES),
        "attention_mask": (torch.ones(2, 11, dtype=torch.int64), {0: "batch_size", 1: "total_sequence_length"}),
        "position_ids": (torch.arange(7, 11).repeat(2, 1), TOKEN_AXES),
    }
    for name in cache:
        inputs[f"past_key_values.{name}"] = torch.zeros(2, heads, 7, width), {0: "batch_size", 2: "past_sequence_length"}
    outputs = ["logits", *(f"present.{name}" for name in cache)]
    save_all(export(Flat(model, inputs, decode), inputs, outputs), folder, "model")
