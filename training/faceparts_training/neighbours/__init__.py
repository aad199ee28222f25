"""Learns how a face's neighbours bear on its score and its box, from a model's own answers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import onnx
import torch
from torch import Tensor

from faceparts import boxes
from faceparts.arrays import Flags, Floats
from faceparts.manifest import Neighbours
from faceparts.model import Model
from faceparts.neighbours import as_rows, sure_of
from faceparts.runtime import Graph
from faceparts.stages import Stages
from faceparts_training.columns import Columns
from faceparts_training.examples import labels_at
from faceparts_training.merging import FOUND, rarity
from faceparts_training.neighbours import features
from faceparts_training.neighbours.network import NeighbourNetwork
from faceparts_training.phi.losses import entropy, overlap_of
from faceparts_training.variants import Variant

EPOCHS, BATCH, RATE = 7, 256, 0.005  # any longer, and it learns the photos by heart
BOX_SAY = 4  # in the loss, beside the score's
SIZE_WEIGHTS = 0.5, 1.5  # with the merge's, more animals and flowers pass for large faces


@dataclass(frozen=True)
class Answers(Columns):
    """A row for each face that the model found."""

    own: Floats
    pairs: Floats
    present: Floats
    odds: Floats
    rarities: Floats
    near: Flags  # a labelled face. The others are clear of every face
    labels: Floats  # that face's box, encoded in the found box's width and height


def fit(model: Model, varied: Iterable[Variant], limits: Neighbours, seed: int) -> onnx.ModelProto:
    torch.manual_seed(seed)
    network, parts = NeighbourNetwork(), list(_answers(model, varied, limits))
    if parts:
        _learn(network, Answers.joined(parts))
    return network.graph()


def _answers(model: Model, varied: Iterable[Variant], limits: Neighbours) -> Iterator[Answers]:
    describe = Graph(features.graph().SerializeToString())
    for variant in varied:
        stages, photo = Stages(model, model.manifest.scan.pyramid(variant.image)), variant.photo
        faces = stages.merged(stages.candidates(0, limits.least_score))
        faces = faces.where(faces.scores >= limits.least_score)
        if not len(faces):
            continue
        _, labelled, *_ = labels_at(photo, faces.boxes)
        near = np.isfinite(labelled[:, 0])
        # A box that is near no face is matched with itself.
        labelled = np.where(near[:, None], labelled, faces.boxes).astype(np.float32)
        extents = boxes.extents(faces.boxes)
        shifts = (boxes.centres(labelled) - boxes.centres(faces.boxes)) / extents
        labels = np.concatenate([shifts, np.log(boxes.extents(labelled) / extents)], axis=1)
        rows, rarities = as_rows(faces, 1), rarity(faces.boxes, SIZE_WEIGHTS)
        own, pairs, present = describe(rows, sure_of(rows))
        answers = Answers(own, pairs, present, faces.odds, rarities, near, labels)
        yield answers[near | photo.is_background(faces.boxes)]


def _learn(network: NeighbourNetwork, answers: Answers) -> None:
    columns = [torch.tensor(column, dtype=torch.float32) for column in vars(answers).values()]
    count = len(answers.odds)
    steps = EPOCHS * count // BATCH
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for rows in torch.randint(max(count, 1), (steps, BATCH)):
        optimiser.zero_grad()
        torch.autograd.backward(_loss(network, *(column[rows] for column in columns)))
        optimiser.step()
        schedule.step()


def _loss(network: NeighbourNetwork, *batch: Tensor) -> Tensor:
    """A score is right if the box, as it is now revised, finds its face."""
    own, pairs, present, odds, rarities, near, labels = batch
    changes = network(own, pairs, present)
    overlap = overlap_of(changes[:, :4], labels)[0] * near
    found = overlap.detach() >= FOUND
    surprise = entropy(odds + changes[:, 4], found) * torch.where(found, rarities, 1)
    return (surprise - BOX_SAY * overlap).mean()
