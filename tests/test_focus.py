"""The regions of a fine level that cues call for."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from faceparts.focus import regions


def cells_of(top, left, bottom, right):
    return {(row, column) for row in range(top, bottom) for column in range(left, right)}


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), unique=True))
def test_every_cue_is_scanned_with_its_neighbours_and_no_cell_twice(cues):
    found = [cells_of(*region) for region in regions(cues)]
    for row, column in cues:
        around = cells_of(max(row - 1, 0), max(column - 1, 0), row + 2, column + 2)
        assert any(around <= region for region in found)
    assert all(not a & b for a, b in combinations(found, 2))


def test_distant_cues_do_not_bring_in_what_lies_between():
    found = regions([(2, 2), (3, 3), (2, 30), (30, 16)])
    assert sorted(found) == [(1, 1, 5, 5), (1, 29, 4, 32), (29, 15, 32, 18)]
