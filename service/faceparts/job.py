"""One photo and one query: first what answering will cost, then the answer."""

import math

from faceparts.describe import Json, describe
from faceparts.errors import TooLarge
from faceparts.images import Picture
from faceparts.limits import MEBIBYTE, Limits
from faceparts.query import BoxQuery
from faceparts.search import Search

WORKSPACE = 24 * MEBIBYTE  # a tile of the scan or a batch of windows, whatever the image's size
LOOKS_A_BOX = 4  # two for its score, and at most two for its details


class Job:
    """Made from an image's header alone, and only if it is within `limits`.

    `memory` is the most bytes that `run` holds at once, besides the file. `pixels` is a measure
    of its work: those that it decodes, those that it scans, and those of the given boxes' windows.
    """

    def __init__(self, picture: Picture, search: Search, limits: Limits) -> None:
        self._picture, self._search = picture, search
        boxes = len(search.query.box) if isinstance(search.query, BoxQuery) else 0
        if boxes > limits.max_boxes:
            raise TooLarge(
                f"{boxes:,} boxes are more than the {limits.max_boxes:,} that max_boxes allows. "
                "Send them in several calls."
            )
        windows = LOOKS_A_BOX * boxes * search.model.manifest.window.width**2
        self.pixels = picture.pixels() + search.turns * (windows or self._scanned(limits))
        self.memory = WORKSPACE + max(picture.memory(search.reduction), self._pyramid_memory())
        if self.memory > limits.max_decoded_bytes:
            cause = "boxes this small" if boxes else f"min_face={search.min_face:g}"
            raise TooLarge(
                f"This image of {picture.width}×{picture.height} pixels needs "
                f"{self.memory / MEBIBYTE:,.0f} MiB of memory with {cause}, and max_decoded_bytes "
                f"allows {limits.max_decoded_bytes / MEBIBYTE:,.0f}. Scale it down, or save it as "
                "a baseline JPEG, which needs the less memory the larger the faces asked for."
            )

    def run(self) -> Json:
        """The reply as plain dictionaries, which is cheaper when it is only to be serialised."""
        search = self._search
        faces = search.run(self._picture.decode(search.reduction))
        return {
            "image": {"width": search.width, "height": search.height},
            "model": {"name": search.model.name, "version": search.model.manifest.version},
            "min_face": search.min_face,
            "faces": describe(faces, search.detail, search.width, search.height),
        }

    def _scanned(self, limits: Limits) -> int:
        """The pixels of the finest octave that the scan looks at."""
        picture, min_face = self._picture, self._search.min_face
        smallest_face = self._search.model.manifest.scan.smallest_face
        enough = needed = 1 << math.floor(math.log2(min_face / smallest_face))
        while picture.pixels(enough) > limits.max_scan_pixels:
            enough *= 2
        if enough > needed:
            raise TooLarge(
                f"With min_face={min_face:g} the scan would look at {picture.pixels(needed):,} "
                f"pixels, more than the {limits.max_scan_pixels:,} that max_scan_pixels allows. "
                f"Ask for min_face={math.ceil(enough * smallest_face)} or more, or crop the image."
            )
        return picture.pixels(needed)

    def _pyramid_memory(self) -> int:
        """Every level is held by Pillow and by NumPy, and the largest once more in between."""
        layout = self._search.model.manifest.scan
        levels = 1 / (1 - 4 ** (-1 / layout.levels_per_octave))
        copies = 2 * levels + 1
        if self._search.turns > 1:
            # The best turn's pyramid, a brightened copy, and the image before it was turned.
            copies += (2 if layout.white else 1) * levels + 1
        return int(4 * copies * self._picture.pixels(self._search.reduction))
