"""ONNX graphs as plain functions."""

import os
from typing import Any

from numpy.typing import NDArray

# onnxruntime reports usage to its makers unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


class Graph:
    """A graph that runs on the calling thread, and may be called from many at once."""

    def __init__(self, serialised: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # Photos are spread over cores, so a pool inside one call would only contend with them.
        options.intra_op_num_threads = 1
        # The arena and the plans kept for each input shape would grow with the largest photo.
        options.enable_cpu_mem_arena = False
        options.enable_mem_pattern = False
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(serialised, options, ["CPUExecutionProvider"])
        self._inputs = [tensor.name for tensor in session.get_inputs()]
        self._outputs = [tensor.name for tensor in session.get_outputs()]
        # The wrapper only repeats the native session's checks, at a third of a small graph's cost.
        self._run = getattr(session, "_sess", session).run

    def __call__(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        feed = dict(zip(self._inputs, inputs, strict=True))
        outputs: list[NDArray[Any]] = self._run(self._outputs, feed, None)
        return outputs
