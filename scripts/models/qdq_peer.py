"""Usage: qdq_peer.py JOB. The nodes that ONNX Runtime's qdq_loss_debug ranks worst in a statically quantized model.

It has three measures and no one ranking, so the worst of each is printed: the error of a quantizer by itself, the error
of an activation against the float model's, and the error of a weight.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from calls import feeds_of
from onnxruntime.quantization import qdq_loss_debug as debug

job = json.loads(Path(sys.argv[1]).read_text())
feeds = feeds_of(job["call"])
nodes = onnx.load(job["quantized"], load_external_data=False).graph.node


def activations(path: str) -> dict[str, list[np.ndarray]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    with tempfile.TemporaryDirectory() as folder:
        augmented = str(Path(folder, "model.onnx"))
        debug.modify_model_output_intermediate_tensors(path, augmented)
        return debug.collect_activations(augmented, iter([feeds]), options)


def worst(ratios: dict[str, float]) -> str:
    return min(ratios, key=ratios.__getitem__)


def nodes_around(value: str) -> list[str]:
    """A tensor stands for the node that gives it and for its quantizer, and a weight for the layer that reads it."""
    names = {value, f"{value}_DequantizeLinear_Output"}
    return [
        node.name
        for node in nodes
        if value in node.output
        or (node.op_type == "QuantizeLinear" and value in node.input)
        or (node.op_type in ("Conv", "Gemm") and node.input[1] in names)
    ]


matched = debug.create_activation_matching(activations(job["quantized"]), activations(job["float"]))
errors = debug.compute_activation_error({name: match for name, match in matched.items() if "float" in match})
weights = debug.compute_weight_error(debug.create_weight_matching(job["float"], job["quantized"]))
rankings = [{name: error[measure] for name, error in errors.items()} for measure in ("qdq_err", "xmodel_err")]
print(json.dumps([name for ranking in [*rankings, weights] for name in nodes_around(worst(ranking))]))
