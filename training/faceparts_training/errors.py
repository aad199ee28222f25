"""The errors that training and evaluation raise on purpose. Each names a cause and a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from faceparts.errors import BadImage, FacepartsError, TooLarge


class BadLabels(FacepartsError, ValueError):
    """A label file is missing or wrong, or does not match its photos."""


class TooLittleData(FacepartsError, ValueError):
    pass


class Occupied(FacepartsError):
    """A folder holds something that writing to it would lose, or mix in."""


@contextmanager
def naming(photo: Path) -> Iterator[None]:
    """Among thousands of photos, an error must say which one it is about."""
    try:
        yield
    except (BadImage, TooLarge) as error:
        raise type(error)(f"{photo}: {error}") from error
