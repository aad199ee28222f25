"""How much one call may ask for. Each default lies above what people really bring."""

from pydantic import BaseModel, Field

from faceparts.errors import BadImage, TooLarge

MEBIBYTE = 1 << 20
LONGEST_SIDE = 1_000_000  # pixels: 32-bit floats still hold a position to a quarter of one


class Limits(BaseModel, frozen=True):
    max_bytes: int = Field(default=128 * MEBIBYTE, gt=0, description="The size of an image file.")
    max_pixels: int = Field(default=300_000_000, gt=0, description="The pixels of an image.")
    max_decoded_bytes: int = Field(
        default=768 * MEBIBYTE, gt=0, description="The memory that one image needs."
    )
    max_scan_pixels: int = Field(
        default=40_000_000, gt=0, description="The pixels that `min_face` has the scan look at."
    )
    max_boxes: int = Field(default=1000, gt=0, description="The boxes given in one call.")
    max_video_bytes: int = Field(default=4 << 30, gt=0, description="The size of a video file.")
    max_video_seconds: float = Field(default=4 * 3600, gt=0, description="The length of a video.")
    max_video_pixels: int = Field(default=8192 * 4320, gt=0, description="The pixels of a frame.")

    def check_bytes(self, size: int) -> None:
        if size > self.max_bytes:
            raise TooLarge(
                f"The image file is larger than the {self.max_bytes:,} bytes that max_bytes "
                "allows. Scale it down, or save it as a JPEG."
            )

    def check_size(self, width: int, height: int) -> None:
        if min(width, height) < 1:
            raise BadImage(f"The image has no pixels: it is {width}×{height}. Send another.")
        if width * height > self.max_pixels:
            raise TooLarge(
                f"The image's {width}×{height} pixels are more than the {self.max_pixels:,} "
                "that max_pixels allows. Scale it down."
            )
        if max(width, height) > LONGEST_SIDE:
            raise TooLarge(
                f"The image is {width}×{height} pixels, and no side may be longer than "
                f"{LONGEST_SIDE:,}. Scale it down, or cut it in pieces."
            )
