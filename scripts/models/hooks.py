"""Usage: hooks.py MODEL CALLS. Runs the snippet of docs/formats.md on a model's PyTorch form, with a saved call's feeds.

It writes reference.npz in the working folder.
"""

import json
import re
import sys
from pathlib import Path

import torch
from calls import feeds_of
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForImageClassification

MINILM = AutoModel, "sentence-transformers/all-MiniLM-L6-v2"
MODELS = {
    "minilm": MINILM,
    "minilm-dynamo": MINILM,
    "minilm-sdpa": MINILM,
    "distilgpt2": (AutoModelForCausalLM, "distilbert/distilgpt2"),
    "smollm2": (AutoModelForCausalLM, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "resnet-50": (AutoModelForImageClassification, "microsoft/resnet-50"),
}

torch.set_num_threads(1)
loader, repository = MODELS[sys.argv[1]]
model = loader.from_pretrained(repository, attn_implementation="eager")
feeds = feeds_of(json.loads(Path(sys.argv[2]).read_text())[0])
# The first call of a decoder has an empty cache.
inputs = {name: torch.tensor(values) for name, values in feeds.items() if values.size > 0}
manual = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()
exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0], {"model": model, "inputs": inputs})
