"""A model's folder, checked and loaded."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from faceparts import manifest
from faceparts.clusters import Suppression
from faceparts.errors import BadModel
from faceparts.manifest import Manifest
from faceparts.query import METHODS
from faceparts.runtime import Graph
from faceparts.scan import Scan


class Model:
    """One graph a stage. `docs/model-folder.md` gives each one's inputs and outputs."""

    def __init__(self, folder: Path) -> None:
        self.name, self.folder = folder.name, folder
        try:
            self.manifest = _read_manifest(folder)
            graphs = {name: self._read_graph(name) for name in self.manifest.checksums}
        except (OSError, ValueError) as error:
            raise BadModel(
                f"The model in {folder} cannot be used: {error}. Restore it, or train it again."
            ) from error
        self.suppress = Suppression(graphs["overlap"])
        self.scan = Scan(self.manifest.scan, lambda level: graphs["scan"](level)[0], self.suppress)
        self.phi, self.pose = graphs["window"], graphs["pose"]
        self.cascade = {method: graphs[f"cascade_{method}"] for method in METHODS}
        self.components, self.geometry = graphs["components"], graphs["geometry"]
        self.merge = {method: graphs[f"merge_{method}"] for method in METHODS}
        self.refinement, self.visibility = graphs["refinement"], graphs["visibility"]
        if self.manifest.tiny:
            self.tiny, self.merge_tiny = graphs["tiny"], graphs["merge_tiny"]
        if self.manifest.neighbours:
            self.neighbours = graphs["neighbours"]
        self.component_boxes = np.array(list(self.manifest.components.values()), np.float32)

    def _read_graph(self, name: str) -> Graph:
        content = (self.folder / f"{name}.onnx").read_bytes()
        if manifest.checksum(content) != self.manifest.checksums[name]:
            raise ValueError(f"{name}.onnx does not match its checksum")
        return Graph(content)


def _read_manifest(folder: Path) -> Manifest:
    content = (folder / manifest.FILE_NAME).read_bytes()
    try:
        if (version := _Versioned.model_validate_json(content).format) not in manifest.FORMATS:
            raise BadModel(
                f"The model in {folder} has format version {version}, and this release reads "
                f"up to {manifest.FORMATS[-1]}. Use the release that trained it, or a later one."
            )
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ": ".join(map(str, (manifest.FILE_NAME, *fault["loc"])))
        raise ValueError(f"{place}: {fault['msg']}") from error


class _Versioned(BaseModel):
    format: int
