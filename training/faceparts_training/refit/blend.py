"""A stage fitted on a user's photos, averaged with the base model's.

Alone, a stage fitted on a few dozen photos forgets all that they do not show. So it gets a share
of the answer that grows with its examples, and the base's stage keeps the rest.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from faceparts.model import Model
from faceparts_training.draft import Draft
from faceparts_training.fitting import TINY_PARTS
from faceparts_training.graphs import Builder, cut

EVEN_AT = 300  # photos' worth of examples, at which both stages count the same


def share_for(examples: Any) -> Any:
    return examples / (examples + EVEN_AT)


class BlendedDraft(Draft):
    """Blends a graph that is put with the base's, if `shares` has one for each of its outputs."""

    def __init__(self, folder: Path, base: Model) -> None:
        super().__init__(folder)
        self.base = Draft(folder / "base")
        for name in base.manifest.checksums:
            self.base.put(name, Draft(base.folder).proto(name))
        if base.manifest.tiny:
            for name, part in zip(TINY_PARTS, _parts(self.base.proto("tiny")), strict=True):
                self.base.put(name, part)
        self.shares: dict[str, list[Any]] = {}
        self._thresholds = {f"cascade_{m}": t for m, t in base.manifest.thresholds.cascade.items()}

    def keep(self, name: str) -> None:
        notes = {"threshold": self._thresholds[name]} if name in self._thresholds else {}
        super().put(name, self.base.proto(name), **notes)

    def put(self, name: str, graph: onnx.ModelProto, **notes: float) -> None:
        if shares := self.shares.get(name):
            graph = weighted_sum(self.base.proto(name), graph, [(1 - s, s) for s in shares])
            if name in self._thresholds:
                ends = self._thresholds[name], notes["threshold"]
                notes["threshold"] = float(np.interp(shares[0], (0, 1), ends))
        super().put(name, graph, **notes)


def _parts(tiny: onnx.ModelProto) -> list[onnx.ModelProto]:
    """Φ ends where its bytes last become real numbers."""
    *_, last = (node for node in tiny.graph.node if node.op_type == "DequantizeLinear")
    return cut(tiny, last.output[0], rank=2)


def weighted_sum(
    first: onnx.ModelProto, second: onnx.ModelProto, weights: list[tuple[Any, Any]]
) -> onnx.ModelProto:
    """Of two graphs with the same input and outputs. `weights` has a pair for each output."""
    g = Builder()
    (x,) = g.inputs_of(first)
    terms = zip(first.graph.output, g.graph(first, x), g.graph(second, x), weights, strict=True)
    return g.model(
        **{
            output.name: g.Add(g.Mul(a, np.float32(of_a)), g.Mul(b, np.float32(of_b)))
            for output, a, b, (of_a, of_b) in terms
        }
    )
