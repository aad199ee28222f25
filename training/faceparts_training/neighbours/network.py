"""A small network from a face and its neighbours to a change in its box and its log-odds."""

import onnx
import torch
from torch import Tensor, nn

from faceparts_training.graphs import Builder
from faceparts_training.neighbours import features

PAIR_WIDTH, WIDTH = 32, 64
STEPS = [0.2, 0.2, 0.2, 0.2, 1.0]  # of the outputs: an encoded box moves less than log-odds do
# The photos seldom label a small face behind a large one, but a clear one there must be found. So
# a face loses no more log-odds than the first, unless it stays above the second.
MOST_LOSS, STILL_SURE = 1.5, 3.0


class NeighbourNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pair = _stack(features.PAIR, PAIR_WIDTH, PAIR_WIDTH)
        self.face = _stack(features.OWN + 2 * PAIR_WIDTH, WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, len(STEPS))
        nn.init.zeros_(self.head.weight)  # so that a few photos change little
        nn.init.zeros_(self.head.bias)

    def forward(self, own: Tensor, pairs: Tensor, present: Tensor) -> Tensor:
        total = (self.pair(pairs) * present).sum(dim=1)
        known = torch.cat([own, torch.log(total + 1), total / (present.sum(dim=1) + 0.5)], dim=1)
        return torch.as_tensor(self.head(self.face(known)) * torch.tensor(STEPS))

    def graph(self) -> onnx.ModelProto:
        g = Builder()
        face, other = features.inputs(g)
        own, pairs, present = features.write(g, face, other)
        total = g.ReduceSum(g.Mul(_write(g, pairs, *self.pair), present), [1], keepdims=0)
        mean = g.Div(total, g.Add(g.ReduceSum(present, [1], keepdims=0), 0.5))
        known = g.Concat(own, g.Log(g.Add(total, 1.0)), mean, axis=1)
        changes = g.Mul(_write(g, known, *self.face, self.head), STEPS)

        shift, growth, gain = (g.Gather(changes, c, axis=1) for c in ([0, 1], [2, 3], [4]))
        centre = g.Add(face.centre, g.Mul(shift, g.Exp(face.log_extents)))
        half = g.Mul(g.Exp(g.Add(face.log_extents, growth)), 0.5)
        odds = g.Max(g.Add(face.odds, gain), g.Min(g.Sub(face.odds, MOST_LOSS), STILL_SURE))
        return g.model(revised=g.Concat(g.Sub(centre, half), g.Add(centre, half), odds, axis=1))


def _stack(inputs: int, middle: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, middle), nn.ReLU(), nn.Linear(middle, outputs), nn.ReLU()
    )


def _write(g: Builder, x: str, *layers: nn.Module) -> str:
    for layer in layers:
        if isinstance(layer, nn.Linear):
            x = g.Add(g.MatMul(x, layer.weight.detach().T), layer.bias.detach())
        else:
            x = g.Relu(x)
    return x
