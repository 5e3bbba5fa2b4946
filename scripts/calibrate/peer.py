"""Runs a pretrained model in PyTorch, and saves its inputs, the result of each operation, and its output.

Usage: peer.py MODEL DTYPE FILE. With ATEN_CPU_CAPABILITY=default it takes PyTorch's plainest kernels.
"""

import os
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from torch.overrides import TorchFunctionMode

TEXT = "The lighthouse keeper counted 214 ships in March, and wrote each name in a ledger that nobody read."
OPERATIONS = {"linear", "addmm", "matmul", "bmm", "conv1d", "conv2d", "layer_norm", "batch_norm", "softmax", "gelu"}
OPERATIONS |= {"silu", "relu", "tanh", "add", "add_", "mul", "pow", "mean", "rsqrt", "where", "adaptive_avg_pool2d"}
FRAMES = 300

Inputs = dict[str, torch.Tensor]


def words(name: str) -> Inputs:
    return {"input_ids": transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids}


def picture(_: str) -> Inputs:
    """Noise at every scale, as a photograph has."""
    layers = [torch.nn.functional.interpolate(torch.randn(1, 3, n, n), 112, mode="bilinear") for n in (3, 7, 28, 112)]
    return {"pixel_values": sum(layer / (i + 1) for i, layer in enumerate(layers))}


def speech(name: str) -> Inputs:
    time = torch.arange(48_000) / 16_000
    sound = torch.sin(900 * time + 40 * torch.sin(9 * time)) * torch.sin(5 * time) / 4 + torch.randn(48_000) / 100
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extract(sound.numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    return {"input_features": features[..., :FRAMES].contiguous()}


def speech_encoder(name: str, **options: Any) -> torch.nn.Module:
    """It takes three seconds in place of thirty, whose attention would fill gigabytes."""
    encoder = transformers.AutoModel.from_pretrained(name, **options).encoder
    encoder.config.max_source_positions = FRAMES // 2
    encoder.embed_positions.weight.data = encoder.embed_positions.weight.data[: FRAMES // 2]
    return encoder


MODELS: dict[str, tuple[Callable[..., torch.nn.Module], Callable[[str], Inputs]]] = {
    "sentence-transformers/all-MiniLM-L6-v2": (transformers.AutoModel.from_pretrained, words),
    "distilbert/distilgpt2": (transformers.AutoModelForCausalLM.from_pretrained, words),
    "HuggingFaceTB/SmolLM2-135M-Instruct": (transformers.AutoModelForCausalLM.from_pretrained, words),
    "microsoft/resnet-50": (transformers.AutoModelForImageClassification.from_pretrained, picture),
    "facebook/dinov2-small": (transformers.AutoModel.from_pretrained, picture),
    "google-t5/t5-small": (transformers.T5EncoderModel.from_pretrained, words),
    "openai/whisper-tiny": (speech_encoder, speech),
}


class Results(TorchFunctionMode):
    """Keeps each result under its operation's name and count, which are the same in every dtype."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: Inputs = {}
        self.counts: Counter[str] = Counter()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in OPERATIONS and result.is_floating_point():
            self.counts[name] += 1
            self.tensors[f"{name}.{self.counts[name]}"] = result.contiguous().clone()
        return result


def main(name: str, dtype_name: str, file: str) -> None:
    load, inputs_of = MODELS[name]
    torch.manual_seed(1)
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = os.environ.get("ATEN_CPU_CAPABILITY") != "default"
    inputs = inputs_of(name)
    dtype = getattr(torch, dtype_name)
    model = load(name, torch_dtype=dtype, attn_implementation="eager").eval()
    feeds = {key: value.to(dtype) if value.is_floating_point() else value for key, value in inputs.items()}
    with torch.no_grad(), Results() as results:
        output = model(**feeds)[0]
    save_file({**feeds, **results.tensors, "output": output.contiguous()}, file)


main(*sys.argv[1:])
