"""Whisper: an encoder, and a decoder whose first and later steps are the two branches of an If."""

from pathlib import Path

import onnx
import torch
from branches import merge_branches
from exporters import TOKEN_AXES, Flat, Inputs, dynamo, torchscript
from layout import TOKENIZER, copy_files, save
from precisions import CONVERSIONS, converted, save_all
from torch.nn.functional import gelu
from transformers import WhisperForConditionalGeneration

REPOSITORY = "openai/whisper-tiny"


def encode(encoder: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    """The encoder's own `forward` insists on 30 seconds of sound, whose inner values fill a gigabyte."""
    hidden = gelu(encoder.conv2(gelu(encoder.conv1(inputs["input_features"])))).permute(0, 2, 1)
    hidden = hidden + encoder.embed_positions(torch.arange(hidden.shape[1]))
    for layer in encoder.layers:
        hidden = layer(hidden, None, None)[0]
    return encoder.layer_norm(hidden)


def decode(model: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    cache = [tensor for name, tensor in inputs.items() if name.startswith("past")]
    output = model.model.decoder(
        input_ids=inputs["input_ids"],
        encoder_hidden_states=inputs["encoder_hidden_states"],
        past_key_values=tuple(tuple(cache[at : at + 4]) for at in range(0, len(cache), 4)) or None,
        use_cache=True,
    )
    return [model.proj_out(output.last_hidden_state), *(tensor for layer in output.past_key_values for tensor in layer)]


def export_decoder(model: torch.nn.Module, cached: bool) -> onnx.ModelProto:
    config = model.config
    heads = config.decoder_attention_heads
    inputs: Inputs = {
        "input_ids": (torch.ones(2, 1 if cached else 4, dtype=torch.int64), TOKEN_AXES),
        "encoder_hidden_states": (torch.zeros(2, 9, config.d_model), {0: "batch_size", 1: "encoder_sequence_length"}),
    }
    outputs = ["logits"]
    for layer in range(config.decoder_layers):
        for side, length in [("decoder", 5), ("encoder", 9)]:
            for name in [f"{layer}.{side}.key", f"{layer}.{side}.value"]:
                outputs.append(f"present.{name}")
                if cached:
                    example = torch.zeros(2, heads, length, config.d_model // heads)
                    inputs[f"past_key_values.{name}"] = example, {0: "batch_size", 2: f"past_{side}_sequence_length"}
    return torchscript(Flat(model, inputs, decode), inputs, outputs)


def build(folder: Path) -> None:
    copy_files(REPOSITORY, ["config.json", "generation_config.json", "preprocessor_config.json", *TOKENIZER], folder)
    model = WhisperForConditionalGeneration.from_pretrained(REPOSITORY, attn_implementation="eager")
    inputs: Inputs = {"input_features": (torch.zeros(2, 80, 100), {0: "batch_size", 2: "frames"})}
    save_all(dynamo(Flat(model.model.encoder, inputs, encode), inputs, ["last_hidden_state"]), folder, "encoder_model")
    later, first = export_decoder(model, cached=True), export_decoder(model, cached=False)
    for suffix, conversion in CONVERSIONS.items():
        merged = merge_branches("use_cache_branch", converted(later, conversion), converted(first, conversion))
        save(merged, folder, f"decoder_model_merged{suffix}")
