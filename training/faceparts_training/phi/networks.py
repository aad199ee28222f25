"""The three networks. Their heads are linear, so that an SVM on Φ can take each one's place.

They are plain stacks of dense convolutions: depthwise layers train several times slower on a CPU,
and without sums between layers every activation stays in 8 bits.
"""

import torch
from torch import Tensor, nn

from faceparts.anatomy import COMPONENTS
from faceparts.arrays import Pixels
from faceparts_training.phi.contrast import GREY, PIXEL_STEP, evened
from faceparts_training.phi.layouts import MAP_CELLS

PARTS = len(COMPONENTS)
VECTOR, RESIDUAL = 96, 32  # the last dimensions are trained to be near zero on faces alone
HINT_CHANNELS = 16
STEM = 4  # the side and the stride of the scan's first filters
FARTHEST_THRESHOLD = 2  # standard deviations above a unit's mean input


class Layer(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, size: int = 3, stride: int = 1, padding: int = 1
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
        self.norm = nn.BatchNorm2d(outputs, momentum=0.03)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.norm(self.conv(x)))

    @torch.no_grad()
    def keep_alive(self) -> None:
        """A unit that never fires gets no gradient, and so would never fire again."""
        self.norm.bias.clamp_(min=-FARTHEST_THRESHOLD * self.norm.weight.abs())


def layers_of(network: nn.Module) -> list[Layer]:
    return [module for module in network.modules() if isinstance(module, Layer)]


class ScanNetwork(nn.Module):
    """Pixels to a score, a box and a cue for each 8×8 cell.

    Most of its weights are in the coarse layers, where they are four times cheaper to run and see
    a face's surroundings.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            Layer(3, 32, STEM, STEM, 0), Layer(32, 32, stride=2), Layer(32, 32)
        )
        self.coarse = nn.Sequential(
            Layer(32, 64, stride=2), *(Layer(64, 64) for _ in range(3)), Layer(64, 4 * 32, 1, 1, 0)
        )
        self.join = Layer(64, 48, 1, padding=0)
        self.head = nn.Linear(48, 6)
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias.data = torch.tensor([-4.0, 0, 0, 0, 0, -3])

    def forward(self, x: Tensor) -> Tensor:
        return torch.as_tensor(self.head(self.cells(x)))

    def cells(self, x: Tensor) -> Tensor:
        with fast_arithmetic(x):
            fine = self.fine(x)
            coarse = torch.pixel_shuffle(self.coarse(fine), 2)[
                ..., : fine.shape[2], : fine.shape[3]
            ]
            cells = self.join(torch.cat([fine, coarse], dim=1))
        return torch.as_tensor(cells.permute(0, 2, 3, 1).float())


class WindowNetwork(nn.Module):
    """A window to a vector, for pose and cascade, and to a map, for the components."""

    def __init__(self) -> None:
        super().__init__()
        self.early = nn.Sequential(
            Layer(3, 32, 6, 4), Layer(32, 32), Layer(32, 64, stride=2), Layer(64, 64)
        )
        self.late = nn.Sequential(
            Layer(64, 96, stride=2),
            Layer(96, 96),
            Layer(96, 256, 4, padding=0),
            Layer(256, 160, 1, padding=0),
        )
        self.to_vector = nn.Linear(160, VECTOR)
        # What the whole window says, laid back over the map: an eye alone is not left or right.
        self.hint = Layer(160, HINT_CHANNELS * MAP_CELLS**2, 1, padding=0)
        self.to_map = nn.Sequential(
            Layer(64 + HINT_CHANNELS, 96, 1, padding=0), Layer(96, 64, 1, padding=0)
        )
        self.widths = {"face": 1, "overlap": 1, "box": 4, "pose": 3, "axes": 9, "points": 2 * PARTS}
        self.vector_head = nn.Linear(VECTOR - RESIDUAL, sum(self.widths.values()))
        self.map_head = nn.Linear(64, 3 * PARTS)
        for head in (self.vector_head, self.map_head):
            nn.init.normal_(head.weight, std=0.01)
            nn.init.zeros_(head.bias)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        with fast_arithmetic(x):
            early = self.early(evened(x))
            late = self.late(early)
            hint = self.hint(late).reshape(-1, HINT_CHANNELS, MAP_CELLS, MAP_CELLS)
            hint = hint.contiguous(memory_format=torch.channels_last)
            cells = self.to_map(torch.cat([early, hint], dim=1))
        vector = self.to_vector(late.flatten(1).float())
        heads = self.vector_head(vector[:, :-RESIDUAL]).split(list(self.widths.values()), dim=1)
        parts = self.map_head(cells.permute(0, 2, 3, 1).float()).reshape(len(x), -1, PARTS, 3)
        return dict(zip(self.widths, heads, strict=True), vector=vector, parts=parts)


class TinyNetwork(nn.Module):
    """A window on a face too small to show its components, to a vector for its score and box."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Layer(3, 32, 4, 2),
            Layer(32, 48, stride=2),
            Layer(48, 64, stride=2, padding=0),
            Layer(64, 64),
            Layer(64, 192, 4, padding=0),
            Layer(192, 64, 1, padding=0),
        )
        self.head = nn.Linear(64, 5)
        nn.init.normal_(self.head.weight, std=0.01)
        nn.init.zeros_(self.head.bias)

    def forward(self, x: Tensor) -> Tensor:
        with fast_arithmetic(x):
            vector = self.layers(evened(x))
        return torch.as_tensor(self.head(vector.flatten(1).float()))


def fast_arithmetic(x: Tensor) -> torch.autocast:
    """bfloat16 where `x` is, unless it would be emulated there, and slower than float32."""
    native = x.is_cuda or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(x.device.type, torch.bfloat16, enabled=native)


def as_input(pixels: Pixels | Tensor) -> Tensor:
    """(n, height, width, 3) pixels as a channels-last batch."""
    x = torch.as_tensor(pixels)
    x = x.bfloat16() if x.is_cuda else x.float()
    return x.sub_(GREY).mul_(PIXEL_STEP).permute(0, 3, 1, 2)
