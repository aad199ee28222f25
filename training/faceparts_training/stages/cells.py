"""Says which cells of the scan's grid should find which face."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faceparts import boxes
from faceparts.arrays import Flags, Floats, Integers
from faceparts.layout import ScanLayout

CUED_SIZES = 2.2, 12  # the faces that one of the next two levels finds better


@dataclass(frozen=True)
class CellLabels:
    """Cells are numbered through all the images, row by row."""

    cells: Integers  # those that should find a face
    offsets: Floats  # that face's encoded box
    weights: Floats  # less for each of a large face's many cells
    background: Flags  # over all cells: those that should find nothing


def label_cells(
    layout: ScanLayout,
    shape: Sequence[int],
    faces: Sequence[Floats],
    ignored: Sequence[Floats],
    face_sizes: tuple[float, float],
    core: float = 0.25,
) -> CellLabels:
    """Label grids of one `shape`, given each image's faces and ignored regions.

    A face belongs to the cells within `core` of its extent from its centre, or to the nearest
    ones. If its size is outside `face_sizes`, those cells count neither way.
    """
    rows, columns = shape
    xs, ys = (layout.cell_centres(np.arange(n, dtype=np.float32)) for n in (columns, rows))
    reach = 0.7 * layout.stride
    background = np.ones((len(faces), rows, columns), bool)

    def cells_in(regions: Floats) -> tuple[Integers, ...]:
        across = (regions[:, :1] <= xs) & (xs <= regions[:, 2:3])
        down = (regions[:, 1:2] <= ys) & (ys <= regions[:, 3:])
        region, row = np.nonzero(down & across.any(axis=1, keepdims=True))
        pair, column = np.nonzero(across[region])
        return region[pair], row[pair], column

    regions, images = _joined(ignored)
    region, row, column = cells_in(regions + np.array([-1, -1, 1, 1]) * layout.stride / 2)
    background[images[region], row, column] = False

    regions, images = _joined(faces)
    centres, sizes = boxes.centres(regions), boxes.sizes(regions)
    cores = boxes.around(centres, 2 * np.maximum(core * boxes.extents(regions), reach))
    face, row, column = cells_in(cores)
    background[images[face], row, column] = False

    origins = np.stack([xs[column], ys[row]], axis=1)
    nearest_first = np.argsort(np.linalg.norm(centres[face] - origins, axis=1))
    fitting = (face_sizes[0] <= sizes[face]) & (sizes[face] <= face_sizes[1])
    order = nearest_first[fitting[nearest_first]]
    numbers = np.ravel_multi_index((images[face], row, column), background.shape)
    cells, first = np.unique(numbers[order], return_index=True)
    face, origins = face[order[first]], origins[order[first]]
    offsets = boxes.encode(regions[face], origins, np.full(len(face), layout.unit))
    weights = np.bincount(face)[face] ** -0.5
    return CellLabels(cells, offsets.astype("f"), weights.astype("f"), background.ravel())


def label_cues(
    layout: ScanLayout, shape: Sequence[int], faces: Sequence[Floats], ignored: Sequence[Floats]
) -> CellLabels:
    """Label the cells that should call for a look at the next finer level."""
    small = [own[boxes.sizes(own) < 1.4 * CUED_SIZES[1]] for own in faces]
    return label_cells(layout, shape, small, ignored, CUED_SIZES)


def _joined(groups: Sequence[Floats]) -> tuple[Floats, Integers]:
    return np.concatenate(groups), np.repeat(np.arange(len(groups)), [len(g) for g in groups])
