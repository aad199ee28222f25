"""Synthetic faces: heads turned and lit by Mitsuba, with their points carried through (§3.3)."""

from dataclasses import dataclass
from typing import Any

import mitsuba
import numpy as np
from tqdm import tqdm

from faceparts import rotation
from faceparts.arrays import Floats, Pixels
from faceparts_training.classic.grey import SIDE, WINDOW
from faceparts_training.classic.heads import Head, Heads, Surface

# The one variant that needs neither a GPU nor LLVM. Its classes exist only once it is chosen.
mitsuba.set_variant("scalar_rgb")
mi: Any = mitsuba
mi.set_log_level(mi.LogLevel.Error)  # it warns of each degenerate triangle

# The box that photos' labels draw around a face, on a head.
FACE_CENTRE, FACE_SIZE = np.array([0, -0.029, -0.036]), 0.157
SPAN = FACE_SIZE * WINDOW.context
Y_DOWN = np.array([1, -1, 1])  # a pose counts y down, and a head up
GAMMA = 2.2
FILM = {"type": "hdrfilm", "pixel_format": "rgba", "rfilter": {"type": "box"}}

FARTHEST_YAW, LIGHT_AZIMUTHS, LIGHT_ELEVATIONS = 30, (-30, 30), (30, 60)
VIEWS_A_MORPH = 13


@dataclass(frozen=True)
class Rendered:
    """A row a face."""

    windows: Pixels  # (n, 58, 58)
    points: Floats  # (n, 14, 2), from -0.5 to 0.5 across the window
    poses: Floats


@dataclass(frozen=True)
class Light:
    """Ambient light, and one directional light whose angles are as the camera sees them."""

    azimuth: float = 0
    elevation: float = 45
    ambient: float = 0.4  # its share of all the light
    backdrop: float = 0.5  # how bright it is behind the head

    def towards(self) -> Floats:
        azimuth, elevation = np.radians([self.azimuth, self.elevation])
        level = np.cos(elevation)
        return np.array([level * np.sin(azimuth), -np.sin(elevation), level * np.cos(azimuth)])


def project(points: Floats, poses: Floats) -> Floats:
    """Where a head's (k, 3) points fall at each pose, from -0.5 to 0.5 across the window."""
    turned = ((points - FACE_CENTRE) * Y_DOWN) @ rotation.to_matrices(poses).swapaxes(1, 2)
    return np.asarray(turned[..., :2] / SPAN)


class Studio:
    """One head. The camera and the light move instead, so its ray-tracing tree is built once."""

    def __init__(self, head: Head) -> None:
        self._scene = mi.load_dict(
            {
                "type": "scene",
                "integrator": {"type": "direct", "bsdf_samples": 0},
                "sun": {"type": "directional", "irradiance": {"type": "rgb", "value": 1}},
                **{f"surface{n}": _mesh(surface) for n, surface in enumerate(head.surfaces)},
            }
        )
        self._settings = mi.traverse(self._scene)

    def photograph(self, pose: Floats, light: Light, side: int = SIDE, samples: int = 4) -> Pixels:
        # Row by row: the image's right, its down, and the way to the viewer, in the head's axes.
        axes = rotation.to_matrices(pose[None])[0] * Y_DOWN
        look_at = mi.ScalarTransform4f().look_at
        up, sunward = (-axes[1]).tolist(), (light.towards() @ axes).tolist()
        self._settings["sun.to_world"] = look_at(sunward, [0, 0, 0], axes[0].tolist())
        self._settings["sun.irradiance.value"] = np.pi * (1 - light.ambient) / light.ambient
        self._settings.update()
        placed = look_at((FACE_CENTRE + axes[2]).tolist(), FACE_CENTRE.tolist(), up)
        camera = {
            "type": "orthographic",
            "to_world": placed.scale([SPAN / 2, SPAN / 2, 1]),
            "sampler": {"type": "multijitter", "sample_count": samples},
            "film": {**FILM, "width": side, "height": side},
        }
        image = np.array(mi.render(self._scene, sensor=mi.load_dict(camera)))
        lit = light.ambient * image[..., 0] + light.backdrop * (1 - image[..., 3])
        return np.asarray(255 * lit.clip(0, 1) ** (1 / GAMMA)).astype(np.uint8)


def render(heads: Heads, names: list[str], yaws: Floats, seed: int) -> Rendered:
    """A face for each yaw: a morph of two of `names`, lit as in the paper."""
    random = np.random.default_rng(seed)
    poses = np.column_stack([yaws, random.normal(-5, 7, len(yaws)), random.normal(0, 4, len(yaws))])
    windows, points = [], []
    for row, pose in enumerate(tqdm(poses, "render", mininterval=1, disable=None)):
        if row % VIEWS_A_MORPH == 0:
            head = heads.any_morph(names, random)
            studio = Studio(head)
        angles = random.uniform(*LIGHT_AZIMUTHS), random.uniform(*LIGHT_ELEVATIONS)
        light = Light(*angles, ambient=random.uniform(0.2, 0.7), backdrop=random.random() ** GAMMA)
        windows.append(studio.photograph(pose, light))
        points.append(project(head.points, pose[None])[0])
    return Rendered(np.array(windows), np.array(points), poses)


def _mesh(surface: Surface) -> Any:
    bitmap = mi.Bitmap((surface.texture[..., None] ** GAMMA).astype("f"))
    albedo = mi.load_dict({"type": "bitmap", "bitmap": bitmap, "raw": True})
    paint, properties = {"type": "diffuse", "reflectance": albedo}, mi.Properties()
    properties["bsdf"] = mi.load_dict({"type": "twosided", "paint": paint})
    # Ambient light is a glow that falls on nothing else: a traced sky would be slow or noisy.
    properties["glow"] = mi.load_dict({"type": "area", "radiance": albedo, "sampling_weight": 0})
    mesh = mi.Mesh(properties)
    mesh.from_fields(
        faces=surface.triangles.astype(np.uint32),
        positions=surface.vertices.astype("f"),
        texcoords=surface.uv.astype("f"),
    )
    return mesh
