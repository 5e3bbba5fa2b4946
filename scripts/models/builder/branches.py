"""Joins two models under an If, as the merged decoders on the Hugging Face Hub are."""

from hashlib import sha256

import onnx
from onnx import helper, numpy_helper


def branch(graph: onnx.GraphProto, name: str, weights: dict[bytes, onnx.TensorProto]) -> onnx.GraphProto:
    """Moves the graph's weights to `weights`, where equal ones of both branches are kept once."""
    renamed: dict[str, str] = {}
    for weight in graph.initializer:
        values = numpy_helper.to_array(weight)
        key = sha256(f"{values.dtype}{values.shape}".encode() + values.tobytes()).digest()
        old = weight.name
        weight.name = f"{name}.{old}"
        renamed[old] = weights.setdefault(key, weight).name
    for node in graph.node:
        node.input[:] = [renamed.get(value, value) for value in node.input]
    return helper.make_graph(graph.node, name, [], graph.output)


def merge_branches(condition: str, if_true: onnx.ModelProto, if_false: onnx.ModelProto) -> onnx.ModelProto:
    weights: dict[bytes, onnx.TensorProto] = {}
    outputs = if_false.graph.output
    choice = helper.make_node(
        "If",
        [condition],
        [output.name for output in outputs],
        name="choose_branch",
        then_branch=branch(if_true.graph, "with_past", weights),
        else_branch=branch(if_false.graph, "no_past", weights),
    )
    inputs = {value.name: value for value in [*if_false.graph.input, *if_true.graph.input]}
    inputs[condition] = helper.make_tensor_value_info(condition, onnx.TensorProto.BOOL, [1])
    graph = helper.make_graph([choice], "merged", list(inputs.values()), outputs, list(weights.values()))
    return helper.make_model(graph, opset_imports=if_false.opset_import, ir_version=if_false.ir_version)
