"""Usage: builder MODEL FOLDER. Writes a pretrained model in every precision, as transformers.js loads it."""

import logging
import sys
import warnings
from pathlib import Path
from typing import Callable

import decoder
import encoder
import speech
import vision
from exporters import dynamo, torchscript

BUILDERS: dict[str, Callable[[Path], None]] = {
    "minilm": encoder.build_published,
    "minilm-dynamo": lambda folder: encoder.build_exported(folder, dynamo),
    "minilm-sdpa": lambda folder: encoder.build_exported(folder, torchscript),
    "distilgpt2": lambda folder: decoder.build(folder, "distilbert/distilgpt2", torchscript),
    "smollm2": lambda folder: decoder.build(folder, "HuggingFaceTB/SmolLM2-135M-Instruct", dynamo),
    "whisper-tiny": speech.build,
    "resnet-50": vision.build,
}

# The exporters and quantizers remark on every node.
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
BUILDERS[sys.argv[1]](Path(sys.argv[2]))
