"""Head poses as rotations. A pose is (yaw, pitch, roll) in degrees, one row a face.

With x right, y down and z toward the viewer, the columns of Rx(pitch)·Ry(-yaw)·Rz(roll) are the
head's axes.
"""

import numpy as np

from faceparts.arrays import Floats


def to_matrices(poses: Floats) -> Floats:
    yaw, pitch, roll = np.radians(poses).T
    return np.asarray(_about(0, pitch) @ _about(1, -yaw) @ _about(2, roll))


def to_poses(matrices: Floats) -> Floats:
    yaw = -np.arcsin(matrices[:, 0, 2].clip(-1, 1))
    pitch = np.arctan2(-matrices[:, 1, 2], matrices[:, 2, 2])
    roll = np.arctan2(-matrices[:, 0, 1], matrices[:, 0, 0])
    return np.asarray(np.degrees(np.stack([yaw, pitch, roll], axis=1)))


def turn(poses: Floats, degrees: Floats) -> Floats:
    """The poses after each one's image is turned clockwise: on a turned head all three change."""
    return to_poses(_about(2, np.radians(degrees)) @ to_matrices(poses))


def _about(axis: int, radians: Floats) -> Floats:
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrices = np.zeros((len(radians), 3, 3))
    matrices[:, axis, axis] = 1
    matrices[:, first, first] = matrices[:, second, second] = np.cos(radians)
    matrices[:, second, first] = np.sin(radians)
    matrices[:, first, second] = -np.sin(radians)
    return matrices
