"""The models that can be asked for by name."""

from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from faceparts.errors import BadModel, UnknownModel
from faceparts.model import Model

SHIPPED = Path(str(resources.files("faceparts_models")))


class Store:
    """The shipped models and those in `folder`, which win where the names are the same.

    A name is only ever looked up among the folders found here, so it cannot be a path.
    """

    def __init__(self, folder: Path | None = None) -> None:
        if folder is not None and not folder.is_dir():
            raise BadModel(f"The model store {folder} is no folder. Name one that holds models.")
        self._folders = {
            path.name: path
            for root in filter(None, (SHIPPED, folder))
            for path in sorted(root.iterdir())
            if not path.name.startswith(".") and _holds_model(path)
        }
        self._loaded: dict[str, Model] = {}

    def __getitem__(self, name: str) -> Model:
        if name not in self._folders:
            raise UnknownModel(f"There is no model {name!r}. Use {', '.join(self._folders)}.")
        if name not in self._loaded:
            self._loaded[name] = Model(self._folders[name])
        return self._loaded[name]

    def __iter__(self) -> Iterator[Model]:
        return (self[name] for name in self._folders)


def _holds_model(path: Path) -> bool:
    """Whole or not: a model that has lost its manifest must be reported, not passed over."""
    return any(path.glob("*.onnx")) or any(path.glob("manifest.json"))
