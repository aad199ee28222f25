"""What a network learns from."""

from random import Random
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from faceparts.arrays import Pixels

Examples = dict[str, NDArray[Any]]  # `pixels` and their labels, with a row for each example
Batch = dict[str, Tensor]  # the same, where the network is


class Lesson(Protocol):
    def examples(self, random: Random) -> Examples:
        """A fresh mix, always of the same shapes."""

    def loss(self, network: Any, batch: Batch) -> Tensor:
        """No shape in it may depend on the labels, or a GPU could not replay it."""


def sample(lesson: Lesson, random: Random, batches: int) -> Pixels:
    return np.concatenate([lesson.examples(random)["pixels"] for _ in range(batches)])
