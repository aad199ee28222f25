"""Every error that faceparts raises on purpose. Each message names a cause and a remedy."""


class FacepartsError(Exception):
    pass


class BadQuery(FacepartsError, ValueError):
    """An option is unknown, or its value cannot be used."""


class UnknownModel(BadQuery):
    pass


class BadImage(FacepartsError, ValueError):
    """The input is damaged, cut short or empty."""


class UnsupportedFormat(BadImage):
    pass


class BadVideo(FacepartsError, ValueError):
    """The video is damaged, cut short or empty."""


class UnsupportedVideo(BadVideo):
    pass


class TooLarge(FacepartsError, ValueError):
    """The input is past a stated limit."""


class BadModel(FacepartsError):
    """A model's folder is damaged, or of a format that this release does not know."""
