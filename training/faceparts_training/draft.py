"""A model in the making: a folder that keeps each finished part, so that a run can carry on."""

import json
import shutil
from pathlib import Path
from typing import Any

import onnx

from faceparts import manifest
from faceparts.manifest import Manifest
from faceparts.model import Model
from faceparts.runtime import Graph
from faceparts_training.files import replace_folder, written_whole


class Draft:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def lacks(self, name: str) -> bool:
        return not self._path(name).exists()

    def put(self, name: str, graph: onnx.ModelProto, **notes: float) -> None:
        """`notes` are numbers that were chosen with the graph, such as its threshold."""
        onnx.helper.set_model_props(graph, {key: json.dumps(x) for key, x in notes.items()})
        with written_whole(self._path(name)) as path:
            path.write_bytes(graph.SerializeToString())

    def note(self, name: str, key: str) -> float:
        return float({entry.key: entry.value for entry in self.proto(name).metadata_props}[key])

    def proto(self, name: str) -> onnx.ModelProto:
        return onnx.load(self._path(name))

    def graph(self, name: str) -> Graph:
        return Graph(self._path(name).read_bytes())

    def publish(self, destination: Path, **entries: Any) -> None:
        """Write the model's folder, and check that it loads, before it takes any other's place."""
        paths = {name: self._path(name) for name in manifest.graph_names(entries)}
        checksums = {name: manifest.checksum(path.read_bytes()) for name, path in paths.items()}
        contents = Manifest(checksums=checksums, **entries).model_dump_json(indent=2) + "\n"
        with replace_folder(destination) as folder:
            for path in paths.values():
                shutil.copyfile(path, folder / path.name)
            (folder / manifest.FILE_NAME).write_text(contents, encoding="utf-8")
            Model(folder)

    def extend(self, model: Model, destination: Path, **entries: Any) -> None:
        """Publish with the manifest of a `model` of the same graphs, but for these entries."""
        self.publish(destination, **model.manifest.model_dump(exclude={"checksums"}) | entries)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.onnx"
