"""PyTorch's two ONNX exporters behind one signature."""

import io
from typing import Any, Callable

import onnx
import torch

# An example of each input, with the names of its axes that vary.
Inputs = dict[str, tuple[torch.Tensor, dict[int, str]]]
Exporter = Callable[[torch.nn.Module, Inputs, list[str]], onnx.ModelProto]

TOKEN_AXES = {0: "batch_size", 1: "sequence_length"}


class Flat(torch.nn.Module):
    """A model as a function from tensors to tensors. `call` gets the model, and the inputs by name."""

    def __init__(self, model: torch.nn.Module, inputs: Inputs, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.names = list(inputs)
        self.call = call
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.call(self.model, dict(zip(self.names, tensors)))


def torchscript(module: torch.nn.Module, inputs: Inputs, outputs: list[str]) -> onnx.ModelProto:
    file = io.BytesIO()
    torch.onnx.export(
        module,
        tuple(example for example, _ in inputs.values()),
        file,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes={name: axes for name, (_, axes) in inputs.items()},
        opset_version=17,
        dynamo=False,
    )
    return onnx.load_from_string(file.getvalue())


def dynamo(module: torch.nn.Module, inputs: Inputs, outputs: list[str]) -> onnx.ModelProto:
    program = torch.onnx.export(
        module,
        tuple(example for example, _ in inputs.values()),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=(tuple(axes for _, axes in inputs.values()),),
        opset_version=21,
        dynamo=True,
        verbose=False,
    )
    return program.model_proto
