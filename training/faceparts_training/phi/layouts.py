"""Where the networks look."""

from faceparts.layout import ScanLayout, TinyLayout, WindowLayout

SCAN = ScanLayout(
    levels_per_octave=1,
    smallest_face=10,
    smallest_side=4,
    stride=8,
    first_centre=2,
    unit=16,
    octave_bonus=0.08,
    crowd_windows=3,
    least_cues=(0.2, -0.2),
    top_side=64,
    vote_overlap=0.35,
    white=230,
)
WINDOW = WindowLayout(size=56, context=1.45, least_side=26, mirror=True)
TINY = TinyLayout(size=28, rim=4, context=1.45, least_side=26, largest_face=26)
MAP_CELLS = 7  # a side of the components' map
