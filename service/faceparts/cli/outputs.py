"""The three formats. Workers turn each reply into an `entry`, and one process writes them."""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from faceparts.anatomy import COMPONENTS
from faceparts.describe import Json
from faceparts.errors import FacepartsError

IN_VIEW_FROM = 0.5  # a component's score


class Output:
    def __init__(self, file: BinaryIO, command: str) -> None:
        self.file = file

    @staticmethod
    def entry(name: str, reply: Any) -> Any:
        raise NotImplementedError

    def write(self, entry: Any) -> None:
        self.file.write(entry)

    def finish(self) -> None:
        pass


class JsonLines(Output):
    @staticmethod
    def entry(name: str, reply: Any) -> bytes:
        return b'{"file":%b,%b\n' % (_json(name), reply.model_dump_json()[1:].encode())


class Csv(Output):
    """A row a face. A photo or a frame with none gets a row that says only which it is."""

    FORMULA = re.compile(r"[\s=+\-@＝＋－＠].", re.DOTALL)

    def __init__(self, file: BinaryIO, command: str) -> None:
        super().__init__(file, command)
        self.columns = ["file", *(["frame", "time", "id"] if command == "track" else [])]
        self.columns += ["x", "y", "width", "height", "score"]
        if command != "detect":
            self.columns += ["yaw", "pitch", "roll", "view"]
        if command == "components":
            self.columns += ["geometry_score"]
            self.columns += [f"{name}_{of}" for name in COMPONENTS for of in ("score", "x", "y")]
        file.write(",".join(self.columns).encode() + b"\r\n")

    @staticmethod
    def entry(name: str, reply: Any) -> list[Json]:
        # A spreadsheet would run `=x.jpg`. With `./` it is text, and still the file's path.
        which = {"file": f"./{name}" if Csv.FORMULA.match(name) else name}
        which |= reply.model_dump(include={"frame", "time"})
        return [which | dict(Csv._cells(face)) for face in reply.faces] or [which]

    @staticmethod
    def _cells(face: Any) -> Iterator[tuple[str, Any]]:
        for key, value in face:
            if key in ("box", "pose"):
                yield from value
            elif key == "components":
                for part in value:
                    yield f"{part.name}_score", part.score
                    yield from ((f"{part.name}_{axis}", at) for axis, at in part.center)
            else:
                yield key, value

    def write(self, entry: list[Json]) -> None:
        # Text is always quoted, or `a;=b` would be two cells where lists are split at semicolons.
        rows = io.StringIO()
        csv.DictWriter(
            rows, self.columns, extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC
        ).writerows(entry)
        self.file.write(rows.getvalue().encode(errors="surrogateescape"))


class Coco(Output):
    """Annotations are written as they come, so only the list of images is held."""

    def __init__(self, file: BinaryIO, command: str) -> None:
        super().__init__(file, command)
        self.images: list[bytes] = []
        self.annotations = 0
        category: Json = {"id": 1, "name": "face"}
        if command == "components":
            category |= {"keypoints": COMPONENTS, "skeleton": []}
        head = {"info": {"description": "Model-labelled by faceparts"}, "categories": [category]}
        file.write(_json(head)[:-1] + b',"annotations":[')

    @staticmethod
    def entry(name: str, reply: Any) -> tuple[bytes, list[bytes]]:
        """Each object without its opening brace, so that `write` can put the ids in front."""
        if name.encode(errors="replace").decode() != name:  # readers would refuse all the labels
            raise FacepartsError("COCO cannot hold a name that is not UTF-8. Rename the file.")
        image = {"file_name": name, **dict(reply.image)}
        return _json(image)[1:], [_json(Coco._label(face, image))[1:] for face in reply.faces]

    @staticmethod
    def _label(face: Any, image: Json) -> Json:
        box = face.box
        label = {"category_id": 1, "iscrowd": 0, "bbox": [box.x, box.y, box.width, box.height]}
        label |= {"area": box.width * box.height, "score": face.score}
        if hasattr(face, "pose"):
            label["pose"] = dict(face.pose)
        if hasattr(face, "components"):
            points = [Coco._keypoint(part, image) for part in face.components]
            label["keypoints"] = [value for point in points for value in point]
            label["num_keypoints"] = sum(sight > 0 for _, _, sight in points)
        return label

    @staticmethod
    def _keypoint(part: Any, image: Json) -> tuple[float, float, int]:
        x, y = part.center.x, part.center.y
        if not (0 <= x <= image["width"] and 0 <= y <= image["height"]):
            return 0, 0, 0
        return x, y, 2 if part.score >= IN_VIEW_FROM else 1

    def write(self, entry: tuple[bytes, list[bytes]]) -> None:
        image, labels = entry
        self.images.append(b'\n{"id":%d,%b' % (len(self.images) + 1, image))
        for label in labels:
            comma, self.annotations = b"," if self.annotations else b"", self.annotations + 1
            ids = self.annotations, len(self.images)
            self.file.write(b'%b\n{"id":%d,"image_id":%d,%b' % (comma, *ids, label))

    def finish(self) -> None:
        self.file.write(b'\n],"images":[%b\n]}\n' % b",".join(self.images))


OUTPUTS: dict[str, type[Output]] = {"json": JsonLines, "csv": Csv, "coco": Coco}


def _json(value: Any) -> bytes:
    """A name's bytes that are not UTF-8 become escapes such as `\\udcff`, as Python has them."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")
