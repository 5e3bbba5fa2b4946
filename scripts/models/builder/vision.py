"""ResNet-50. Its quantization is static, as is usual for convolutions."""

from pathlib import Path

import numpy as np
import torch
from exporters import Flat, Inputs, dynamo
from layout import copy_files
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from precisions import CONVERSIONS, Conversion, save_all, through_file
from transformers import AutoModelForImageClassification

REPOSITORY = "microsoft/resnet-50"


class SmoothImages(CalibrationDataReader):
    """Seeded blobs of colour, with the range of a normalized photograph."""

    def __init__(self) -> None:
        coarse = torch.randn(4, 1, 3, 12, 12, generator=torch.Generator().manual_seed(1))
        self.images = (torch.nn.functional.interpolate(image, size=96, mode="bicubic") for image in coarse)

    def get_next(self) -> dict[str, np.ndarray] | None:
        image = next(self.images, None)
        return None if image is None else {"pixel_values": image.clamp(-2.1, 2.6).numpy()}


def static(weights: QuantType) -> Conversion:
    # The reduced range keeps x86 kernels without VNNI from saturating.
    options = {"per_channel": True, "reduce_range": weights == QuantType.QInt8, "activation_type": QuantType.QUInt8}
    return lambda model: through_file(
        lambda path: quantize_static(model, path, SmoothImages(), weight_type=weights, **options)
    )


def build(folder: Path) -> None:
    copy_files(REPOSITORY, ["config.json", "preprocessor_config.json"], folder)
    model = AutoModelForImageClassification.from_pretrained(REPOSITORY)
    inputs: Inputs = {"pixel_values": (torch.zeros(2, 3, 224, 256), {0: "batch_size", 2: "height", 3: "width"})}
    exported = dynamo(Flat(model, inputs, lambda model, image: model(**image).logits), inputs, ["logits"])
    conversions = CONVERSIONS | {"_quantized": static(QuantType.QInt8), "_q4": static(QuantType.QInt4)}
    save_all(exported, folder, "model", conversions)
