"""A photo as the service sees it, for the page to draw on.

Most browsers cannot show HEIC or TIFF, and they disagree on which formats' orientation to honour.
"""

import io

from faceparts.errors import TooLarge
from faceparts.images import Picture
from faceparts.limits import Limits

LONGEST_SIDE = 2560


class PreviewJob:
    """Has a `Job`'s `memory` and `pixels`, so that it waits in the same queue."""

    def __init__(self, image: bytes, limits: Limits) -> None:
        self._picture = picture = Picture(image, limits)
        self._reduction = 1
        while max(picture.width, picture.height) > LONGEST_SIDE * self._reduction:
            self._reduction *= 2
        self.pixels, self.memory = picture.pixels(), picture.memory(self._reduction)
        if self.memory > limits.max_decoded_bytes:
            raise TooLarge(
                f"This image of {picture.width}×{picture.height} pixels needs more memory than "
                "max_decoded_bytes allows. Scale it down, or save it as a baseline JPEG."
            )

    def run(self) -> bytes:
        jpeg = io.BytesIO()
        self._picture.decode(self._reduction).save(jpeg, "JPEG", quality=90)
        return jpeg.getvalue()
