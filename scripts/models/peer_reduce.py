"""Usage: peer_reduce.py MODEL CALLS FOLDER. Prepares what `polygraphy debug reduce` needs, as its guide advises.

That is the model with fixed shapes and folded constants, every value of the first call as a possible input, and the
same values as the outputs to expect. They come from a run with no optimization.
"""

import json
import sys
from pathlib import Path

import onnx
import onnxruntime
from calls import feeds_of
from polygraphy import constants
from polygraphy.backend.onnx import fold_constants, modify_outputs
from polygraphy.backend.onnxrt import OnnxrtRunner
from polygraphy.comparator import IterationResult, RunResults
from polygraphy.json import save_json


def prepare(path: str, calls: Path, folder: Path) -> None:
    feeds = feeds_of(json.loads(calls.read_text())[0])
    model = onnx.load(path)
    for declared in model.graph.input:
        for dim, extent in zip(declared.type.tensor_type.shape.dim, feeds[declared.name].shape):
            dim.dim_value = extent
    model = fold_constants(model)
    onnx.save(model, folder / "folded.onnx")

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    exposed = modify_outputs(model, outputs=constants.MARK_ALL).SerializeToString()
    with OnnxrtRunner(onnxruntime.InferenceSession(exposed, options)) as runner:
        values = dict(runner.infer(feeds))
    save_json([{**feeds, **values}], str(folder / "inputs.json"))
    RunResults([("expected", [IterationResult(values)])]).save(str(folder / "expected.json"))


prepare(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
