"""Usage: peer.py JOB. Polygraphy with every value marked as an output, and otherwise its defaults.

JOB is a JSON file of calls and of one or two sides. One is validated, as by `polygraphy run --validate`, and two are
compared. Polygraphy names tensors, so the node that made the first one that fails is taken as its answer.
"""

import json
import sys
from pathlib import Path
from typing import Any

import onnxruntime
from calls import feeds_of
from polygraphy import constants
from polygraphy.backend.onnx import modify_outputs, onnx_from_path
from polygraphy.backend.onnxrt import OnnxrtRunner
from polygraphy.comparator import Comparator, IterationResult, RunResults, SimpleCompareFunc
from polygraphy.logger import G_LOGGER

Json = dict[str, Any]

LEVELS = {
    "disabled": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


def run(side: Json, call: Json) -> tuple[IterationResult, dict[str, str]]:
    """Every value of a call in the order of execution, and the name of the node that made each."""
    model = onnx_from_path(str(Path(side["folder"], "onnx", call["file"])))
    # The optimizer can remove a Range although it is an output, and the model then does not load.
    ranges = [node.output[0] for node in model.graph.node if node.op_type == "Range"]
    model = modify_outputs(model, outputs=constants.MARK_ALL, exclude_outputs=ranges)
    session = side.get("session", {})
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = session.get("intraOpNumThreads", 1)
    options.graph_optimization_level = LEVELS[session.get("graphOptimizationLevel", "all")]
    with OnnxrtRunner(onnxruntime.InferenceSession(model.SerializeToString(), options)) as runner:
        values = IterationResult(runner.infer(feeds_of(call)))
    return values, {output: node.name for node in model.graph.node for output in node.output}


def first_invalid(values: IterationResult) -> str | None:
    def is_valid(name: str) -> bool:
        alone = RunResults([("run", [IterationResult({name: values[name]})])])
        return bool(Comparator.validate(alone, check_inf=True, check_nan=True))

    return next((name for name in values.keys() if not is_valid(name)), None)


def first_different(a: IterationResult, b: IterationResult) -> str | None:
    return next((name for name, result in SimpleCompareFunc(fail_fast=True)(a, b).items() if not result), None)


def answer(job: Json) -> Json:
    for call in job["calls"]:
        runs = [run(side, call) for side in job["sides"]]
        values, producers = runs[0]
        failed = first_invalid(values) if len(runs) == 1 else first_different(values, runs[1][0])
        if failed:
            return {"alarm": True, "blamed": [producers[failed]], "detail": f"{failed} fails"}
    return {"alarm": False, "blamed": [], "detail": "passed"}


G_LOGGER.module_severity = G_LOGGER.CRITICAL
print(json.dumps(answer(json.loads(Path(sys.argv[1]).read_text()))))
