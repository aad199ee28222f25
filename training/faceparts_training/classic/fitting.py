"""The stages that are fitted otherwise when Φ is pixels. `Fitting` does the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from sklearn.base import clone
from tqdm import tqdm

from faceparts.anatomy import views_of
from faceparts.arrays import Floats, Pixels
from faceparts.clusters import Suppression
from faceparts.query import Method
from faceparts.runtime import Graph
from faceparts.scan import Scan
from faceparts.stages import cascade_input
from faceparts_training import exports
from faceparts_training.classic import grey, pose, views, windows
from faceparts_training.classic.components import GrownComponents, components_graph
from faceparts_training.classic.edges import with_edges
from faceparts_training.classic.material import Material
from faceparts_training.classic.scan import SCAN, Templates, cells_graph
from faceparts_training.classic.tiles import SheetScan, Tiles
from faceparts_training.examples import Examples, collect
from faceparts_training.fitting import Fitting
from faceparts_training.photos import Photo
from faceparts_training.stages.cascade import ACCEPTED, Cascade
from faceparts_training.stages.geometry import GeometrySVM
from faceparts_training.variants import Variant

WELL_PLACED = 0.68  # overlap with its face: pixels learn little from a looser window
LOWEST_SCAN_OUTPUT = -0.6
UNSETTLED = 0.08  # the share of false windows that an SVM passes on to the slower components
SHEET_WEIGHT = 0.15  # a sheet is all faces: in full, it would make every large window seem one
TEMPLATE_FACES, COMPONENT_NEGATIVES, GEOMETRY_EXAMPLES, SAMPLE = 20_000, 3500, 7000, 20_000


@dataclass
class ClassicFitting(Fitting):
    material: Material

    @cached_property
    def examples(self) -> Examples:
        """Only faces: `negatives` are too many to keep with all their labels."""
        found = self._windows_in(self.material.tiles.sheets(), SheetScan)
        return found[found.is_face]

    @cached_property
    def calibration(self) -> Examples:
        sheets = Tiles.of(self.calibration_photos, self.settings.seed).sheets(SHEET_WEIGHT)
        scenes = _scenes(self.calibration_photos, self.material.sizes.calibration_scenes)
        faces, others = self._windows_in(sheets, SheetScan), self._windows_in(scenes, Scan)
        others = replace(others, images=others.images + faces.images.max() + 1)
        return Examples.joined([faces, others])

    @cached_property
    def positives(self) -> Examples:
        found = self.examples
        return found[found.overlaps(found.windows) >= WELL_PLACED]

    @cached_property
    def negatives(self) -> Pixels:
        """The scan's false windows, in no order. The sheets add those on parts of faces."""

        def mine() -> dict[str, Pixels]:
            count, tiles = self.material.sizes.scenes, self.material.tiles
            portraits = tiles[np.flatnonzero(np.isfinite(tiles.poses[:, 0]))[:count]]
            scenes = chain(_scenes(self.fitting_photos, count), portraits.sheets())
            found = self._false_windows(scenes, self._scan(), self.draft.note("scan", "threshold"))
            return {"windows": found}

        return np.asarray(self.material.kept("false windows", mine)["windows"])

    def _fit_cells(self) -> None:
        tiles, others = self.material.tiles[:TEMPLATE_FACES], self.material.random_windows
        faces = grey.patches(tiles.windows), tiles.poses, tiles.offsets
        first = Templates().fit(*faces, grey.patches(others))
        cells = Graph(cells_graph(first).SerializeToString())
        scan = Scan(SCAN, lambda level: cells(level)[0], Suppression(self.draft.graph("overlap")))
        threshold = float(np.quantile(first.predict(grey.patches(others))[:, 0], 0.99))
        scenes = _scenes(self.fitting_photos[::-1], self.material.sizes.scenes // 8 + 1)
        false = self._false_windows(scenes, scan, threshold)[: len(others)]
        second = Templates().fit(*faces, grey.patches(np.concatenate([others, false])))
        self.draft.put("cells", cells_graph(second))

    def _set_scan_threshold(self) -> None:
        """On small scenes, since nearly every cell passes while there is no threshold."""
        scan, pixels, outputs = self._scan(), 0, []
        for scene in _scenes(self.calibration_photos, self.material.sizes.calibration_scenes // 3):
            pyramid = SCAN.pyramid(scene.image)
            outputs.append(scan(pyramid, 0, LOWEST_SCAN_OUTPUT, self.settings.scan_overlap)[1])
            pixels += scene.image.width * scene.image.height
        self._put_scan(outputs, pixels, LOWEST_SCAN_OUTPUT)

    def _fit_pose(self) -> None:
        rows = np.flatnonzero(np.isfinite(self.positives.poses[:, 0]))
        posed = self.positives[rows[: self.material.sizes.posed_faces]]
        vectors, poses = pose.with_mirror_images(posed.vectors, posed.poses)
        estimator = clone(self.settings.pose).fit(with_edges(vectors), poses)
        self.draft.put("pose", views.packed(pose.pose_graph(estimator)))

    def _fit_cascade(self, method: Method) -> None:
        detector, rows = clone(self.settings.detector).set_params(method=method), self._cascade_rows
        is_face = np.arange(len(rows)) < len(self.positives.vectors)
        estimator = Cascade(detector, self.settings.mirror).fit(rows, is_face)
        graph = views.packed(exports.columns(estimator, "windows", "verdicts"))
        verdicts = grey.run(graph, rows[len(self.positives.vectors) :][:SAMPLE])
        threshold = float(np.clip(np.quantile(verdicts, 1 - UNSETTLED), -ACCEPTED, 0))
        self.draft.put(f"cascade_{method}", graph, threshold=0 if method == "eigen" else threshold)

    def _fit_components(self) -> None:
        faces, others = self.material.rendered, self._unsettled[-COMPONENT_NEGATIVES:]
        estimator = GrownComponents(self.material.shapes).fit(faces.windows, faces.points, others)
        self.draft.put("components", views.packed(components_graph(estimator)))

    def _fit_geometry(self) -> None:
        """On real faces, and on the false windows that the cascade lets through."""
        faces, others = self.positives.maps[:GEOMETRY_EXAMPLES], self._unsettled[:GEOMETRY_EXAMPLES]
        peaks = grey.run(self.draft.proto("components"), np.concatenate([faces, others]))
        estimator = GeometrySVM().fit(peaks, np.arange(len(peaks)) < len(faces))
        held = self.calibration
        held = held[self._some_rows(held.is_face | held.is_background)]
        estimator.calibrate(self._peaks(held), held.is_face, held.weights)
        self.draft.put("geometry", exports.columns(estimator, "peaks", "outputs", "scores"))

    @cached_property
    def _cascade_rows(self) -> Floats:
        """Those of the positives, and then of the negatives."""
        vectors = np.concatenate([self.positives.vectors, grey.vectors(self.negatives)])
        poses = grey.run(self.draft.proto("pose"), vectors)
        return cascade_input(vectors, poses, views_of(poses))

    @cached_property
    def _unsettled(self) -> Pixels:
        """The negatives that the cascade likes best, in no order."""
        rows = self._cascade_rows[-len(self.negatives) :]
        verdicts = grey.run(self.draft.proto("cascade_combined"), rows)
        best = np.argsort(-verdicts, kind="stable")[: COMPONENT_NEGATIVES + GEOMETRY_EXAMPLES]
        return self.negatives[np.sort(best)]

    def _windows_in(self, photos: Iterable[Variant], kind: type[Scan]) -> Examples:
        scan, threshold = self._scan(), self.draft.note("scan", "threshold")
        limits = threshold, self.settings.scan_overlap
        scan = kind(scan.layout, scan.score_cells, scan.suppress)
        return collect(photos, scan, *limits, self.draft.graph("window"), grey.WINDOW)

    def _false_windows(self, scenes: Iterable[Variant], scan: Scan, threshold: float) -> Pixels:
        found = windows.false_windows(scenes, scan, threshold, self.settings.scan_overlap)
        return np.random.default_rng(self.settings.seed).permutation(np.concatenate(list(found)))


def _scenes(photos: Sequence[Photo], count: int) -> Iterable[Variant]:
    """Photos with a pose are portraits, and have little else in them."""
    chosen = [photo for photo in photos if not np.isfinite(photo.poses).any()][:count]
    return map(windows.shrunk, tqdm(chosen, "scenes", mininterval=1, disable=None))
