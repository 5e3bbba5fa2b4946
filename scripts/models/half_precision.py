"""Usage: half_precision.py JOB ARGUMENTS. What a list of nodes to keep in float32 is tested and timed with.

expand MODEL OUT       saves the model with each LayerNormalization written out, as exporters do before opset 17
plant MODEL OUT        saves a BERT encoder with one outlier channel, such as larger models have
cast MODEL OUT         saves the same with a Cast to float32 after each Pow, so that a large value passes a Cast, as in T5
errors MODEL NPZ KEEP  converts it with no nodes kept and with those in the JSON file KEEP, and prints both errors
peer MODEL NPZ         prints the nodes that onnxconverter-common's auto_mixed_precision keeps
"""

import contextlib
import io
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.transformers.onnx_model import OnnxModel

Arrays = dict[str, np.ndarray]


def written_out(norm: onnx.NodeProto) -> list[onnx.NodeProto]:
    x, scale, bias = norm.input
    epsilon = next((a.f for a in norm.attribute if a.name == "epsilon"), 1e-5)
    nodes: list[onnx.NodeProto] = []

    def add(op: str, *inputs: str, **attributes: object) -> str:
        name = f"{norm.name}/{op}_{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def constant(value: float) -> str:
        return add("Constant", value=numpy_helper.from_array(np.array(value, np.float32)))

    centered = add("Sub", x, add("ReduceMean", x, axes=[-1]))
    variance = add("ReduceMean", add("Pow", centered, constant(2)), axes=[-1])
    add("Add", add("Mul", add("Div", centered, add("Sqrt", add("Add", variance, constant(epsilon)))), scale), bias)
    nodes[-1].output[0] = norm.output[0]
    return nodes


def expand(path: str, out: str) -> None:
    model = onnx.load(path)
    nodes: list[onnx.NodeProto] = []
    for node in model.graph.node:
        nodes.extend(written_out(node) if node.op_type == "LayerNormalization" else [node])
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, out)


def plant(path: str, out: str) -> None:
    model = onnx.load(path)
    bias = next(weight for weight in model.graph.initializer if weight.name == "encoder.layer.2.output.dense.bias")
    values = numpy_helper.to_array(bias).copy()
    values[7] = 300
    bias.CopyFrom(numpy_helper.from_array(values, bias.name))
    onnx.save(model, out)


def cast(path: str, out: str) -> None:
    plant(path, out)
    model = onnx.load(out)
    nodes: list[onnx.NodeProto] = []
    for node in model.graph.node:
        nodes.append(node)
        if node.op_type == "Pow":
            name = node.output[0]
            node.output[0] = f"{name}.uncast"
            nodes.append(helper.make_node("Cast", node.output, [name], f"{node.name}/Cast", to=TensorProto.FLOAT))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, out)


def run(model: onnx.ModelProto, feeds: Arrays, outputs: list[str]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(outputs, feeds)


def in_true_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """The CPU computes a chain of float16 nodes in float32, unless each value is passed on and is an output."""
    del model.graph.value_info[:]
    types = {v.name: v.type.tensor_type.elem_type for v in onnx.shape_inference.infer_shapes(model).graph.value_info}
    nodes = []
    for node in list(model.graph.node):
        nodes.append(node)
        # With no optimization, ONNX Runtime refuses a Cast from float16 to float16.
        if node.op_type == "Cast" and types.get(node.input[0]) == types.get(node.output[0]) == TensorProto.FLOAT16:
            node.op_type = "Identity"
            node.ClearField("attribute")
        for index, name in enumerate(list(node.output)):
            if types.get(name) == TensorProto.FLOAT16:
                node.output[index] = f"{name}.computed"
                nodes.append(helper.make_node("Identity", [f"{name}.computed"], [f"{name}.rounded"]))
                nodes.append(helper.make_node("Identity", [f"{name}.rounded"], [name]))
                model.graph.output.append(helper.make_empty_tensor_value_info(f"{name}.rounded"))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


def converted(original: onnx.ModelProto, keep: list[str]) -> onnx.ModelProto:
    """As docs/replay.md tells users to."""
    model = OnnxModel(original)
    with contextlib.redirect_stdout(sys.stderr):
        model.convert_float_to_float16(use_symbolic_shape_infer=False, node_block_list=keep)
    # Where a kept node is itself a Cast, the converter leaves a cast to float16 and back.
    model.remove_cascaded_cast_nodes()
    # The converter adds one and the same Cast for each kept node that reads a value.
    nodes = list({node.output[0]: node for node in model.model.graph.node}.values())
    model.model.graph.ClearField("node")
    model.model.graph.node.extend(nodes)
    model.topological_sort()
    return model.model


def error_of(found: list[np.ndarray], expected: list[np.ndarray]) -> float | None:
    """The largest difference of an output as a share of its largest value, or None if one is not finite."""
    errors = [np.abs(a - b).max() / np.abs(b).max() for a, b in zip(found, expected)]
    return float(max(errors)) if np.isfinite(errors).all() else None


def errors(path: str, npz: str, keep: str) -> None:
    feeds, model = dict(np.load(npz)), onnx.load(path)
    outputs = [output.name for output in model.graph.output]
    expected = run(model, feeds, outputs)
    del model
    found = {}
    for key, names in {"plain": [], "kept": json.loads(Path(keep).read_text())}.items():
        found[key] = error_of(run(in_true_half(converted(onnx.load(path), names)), feeds, outputs), expected)
    print(json.dumps(found))


def peer(path: str, npz: str) -> None:
    from onnxconverter_common import auto_mixed_precision

    kept: list[str] = []

    # Its own converter gives models that do not load if they have a Cast to float32, as these do. And an attempt has
    # to round as a device does, or the search would find no fault.
    def convert(model: onnx.ModelProto, node_block_list: list[str], **_: object) -> onnx.ModelProto:
        kept[:] = node_block_list
        return in_true_half(converted(model, node_block_list))

    def is_close(expected: list[np.ndarray], found: list[np.ndarray]) -> bool:
        error = error_of(found, expected)
        return error is not None and error < 0.05

    def values(model: onnx.ModelProto, feeds: Arrays, outputs: list[str] | None = None) -> list[np.ndarray]:
        count = len(model.graph.output)
        model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs or [])
        found = run(model, feeds, outputs or declared)
        del model.graph.output[count:]
        return found

    model = onnx.load(path)
    declared = [output.name for output in model.graph.output]
    auto_mixed_precision.float16.convert_float_to_float16 = convert
    auto_mixed_precision.get_tensor_values_using_ort = values
    with contextlib.redirect_stdout(io.StringIO()):
        auto_mixed_precision.auto_convert_mixed_precision(model, dict(np.load(npz)), is_close, keep_io_types=True)
    print(json.dumps(kept))


JOBS = {"expand": expand, "plant": plant, "cast": cast, "errors": errors, "peer": peer}
JOBS[sys.argv[1]](*sys.argv[2:])
