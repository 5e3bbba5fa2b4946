"""MiniLM, a BERT that embeds sentences."""

from pathlib import Path

import onnx
import torch
from exporters import TOKEN_AXES, Exporter, Flat, Inputs
from layout import TOKENIZER, copy_files
from precisions import CONVERSIONS, save_all
from transformers import AutoModel

PUBLISHED = "Xenova/all-MiniLM-L6-v2"


def build_published(folder: Path) -> None:
    """The float32 and 8-bit files are the ones that users download, byte for byte."""
    copy_files(PUBLISHED, ["config.json", *TOKENIZER, "onnx/model.onnx", "onnx/model_quantized.onnx"], folder)
    missing = {suffix: CONVERSIONS[suffix] for suffix in ["_fp16", "_q4"]}
    save_all(onnx.load(folder / "onnx/model.onnx"), folder, "model", missing)


def encode(model: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    # With a boolean mask, both exporters put a Where(IsNaN) after each softmax. The TorchScript one also writes the mask
    # as -Inf, so a row that is wholly masked does give NaN there.
    keep = inputs["attention_mask"].bool()
    embedded = model.embeddings(input_ids=inputs["input_ids"], token_type_ids=inputs["token_type_ids"])
    return model.encoder(embedded, attention_mask=keep[:, None, None, :] & keep[:, None, :, None]).last_hidden_state


def build_exported(folder: Path, export: Exporter) -> None:
    copy_files(PUBLISHED, ["config.json", *TOKENIZER], folder)
    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", attn_implementation="sdpa")
    names = ["input_ids", "attention_mask", "token_type_ids"]
    inputs: Inputs = {name: (torch.ones(2, 5, dtype=torch.int64), TOKEN_AXES) for name in names}
    save_all(export(Flat(model, inputs, encode), inputs, ["last_hidden_state"]), folder, "model")
