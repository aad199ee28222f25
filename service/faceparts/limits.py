"""How much one call may ask for. Each default lies above what people really bring."""

from pydantic import BaseModel, Field

MEBIBYTE = 1 << 20


class Limits(BaseModel, frozen=True):
    max_bytes: int = Field(default=128 << 20, gt=0, description="The size of an image file.")
    max_pixels: int = Field(default=300_000_000, gt=0, description="The pixels of an image.")
    max_decoded_bytes: int = Field(
        default=768 << 20, gt=0, description="The memory that decoding an image needs."
    )
    max_scan_pixels: int = Field(
        default=40_000_000, gt=0, description="The pixels that `min_face` has the scan look at."
    )
    max_boxes: int = Field(default=1000, gt=0, description="The boxes given in one call.")
    max_video_bytes: int = Field(default=4 << 30, gt=0, description="The size of a video file.")
    max_video_seconds: float = Field(default=4 * 3600, gt=0, description="The length of a video.")
    max_video_pixels: int = Field(default=8192 * 4320, gt=0, description="The pixels of a frame.")
