"""Conversions of a float32 model with ONNX Runtime's own tools."""

import tempfile
from pathlib import Path
from typing import Callable

import onnx
from layout import save
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.quantization.onnx_model import ONNXModel
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

Conversion = Callable[[onnx.ModelProto], onnx.ModelProto]


def through_file(write: Callable[[Path], None]) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder) / "model.onnx")
        return onnx.load(Path(folder) / "model.onnx")


def float16(model: onnx.ModelProto) -> onnx.ModelProto:
    half = convert_float_to_float16(model, keep_io_types=True)
    # The converter appends its casts, and ONNX asks for nodes in the order of execution.
    OnnxModel.graph_topological_sort(half.graph, is_deterministic=True)
    return half


def eight_bits(model: onnx.ModelProto) -> onnx.ModelProto:
    # The reduced range keeps x86 kernels without VNNI from saturating.
    return through_file(
        lambda path: quantize_dynamic(
            model, path, ["MatMul", "Gather"], per_channel=True, reduce_range=True, weight_type=QuantType.QInt8
        )
    )


def four_bits(model: onnx.ModelProto) -> onnx.ModelProto:
    # GPT-2's layers are Gemm nodes, which this quantizer passes over.
    ONNXModel(model).replace_gemm_with_matmul()
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    quantizer.process()
    return quantizer.model.model


# By the suffix of the file that transformers.js loads for the dtypes fp32, fp16, q8 and q4.
CONVERSIONS: dict[str, Conversion] = {
    "": lambda model: model,
    "_fp16": float16,
    "_quantized": eight_bits,
    "_q4": four_bits,
}


def converted(model: onnx.ModelProto, conversion: Conversion) -> onnx.ModelProto:
    """Leaves the model as it is, which the tools do not."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return conversion(copy)


def save_all(model: onnx.ModelProto, folder: Path, name: str, conversions: dict[str, Conversion] = CONVERSIONS) -> None:
    for suffix, conversion in conversions.items():
        save(converted(model, conversion), folder, name + suffix)
