"""The folder that transformers.js loads."""

import shutil
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download

TOKENIZER = ["tokenizer.json", "tokenizer_config.json"]


def copy_files(repository: str, names: list[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(hf_hub_download(repository, name), folder / name)


def save(model: onnx.ModelProto, folder: Path, name: str) -> None:
    """Keeps the weights in a file of their own, so that planting a fault rewrites only the small graph."""
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    # Saving takes the weights out of the model that it is given.
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    onnx.save(copy, folder / "onnx" / f"{name}.onnx", save_as_external_data=True, location=f"{name}.onnx_data")
