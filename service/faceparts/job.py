"""One photo and one query: first what answering will cost, then the answer."""

import math

from faceparts.describe import Detail, Json, describe
from faceparts.errors import TooLarge
from faceparts.images import Picture
from faceparts.limits import MEBIBYTE, Limits
from faceparts.query import BoxQuery
from faceparts.search import Search

WORKSPACE = 16 * MEBIBYTE  # a tile of the scan or a batch of windows, whatever the image's size


class Job:
    """Made from an image's header alone, and only if it is within `limits`.

    `memory` is the most bytes that `run` holds at once, besides the file. `pixels` is a measure
    of its work: those that it decodes, and those that it scans.
    """

    def __init__(self, picture: Picture, search: Search, detail: Detail, limits: Limits) -> None:
        self._picture, self._search, self._detail = picture, search, detail
        boxes = len(search.query.box) if isinstance(search.query, BoxQuery) else 0
        if boxes > limits.max_boxes:
            raise TooLarge(
                f"{boxes} boxes are more than the {limits.max_boxes} that max_boxes allows. "
                "Send them in several calls."
            )
        self._reduction = search.reduction
        kept = math.prod(-(-side // self._reduction) for side in (picture.width, picture.height))
        turns = 4 if search.query.orientation == "any" else 1
        self.pixels = picture.width * picture.height + turns * kept
        self.memory = WORKSPACE + max(picture.memory(self._reduction), 12 * kept)
        if self.memory > limits.max_decoded_bytes or (not boxes and kept > limits.max_scan_pixels):
            raise TooLarge("The image is too large. Scale it down.")

    def run(self) -> Json:
        """The reply as plain dictionaries, which is cheaper when it is only to be serialised."""
        search = self._search
        faces = search.run(self._picture.decode(self._reduction))
        return {
            "image": {"width": search.width, "height": search.height},
            "model": {"name": search.model.name, "version": search.model.manifest.version},
            "min_face": search.min_face,
            "faces": describe(faces, self._detail, search.width, search.height),
        }
