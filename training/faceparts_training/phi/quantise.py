"""The networks, without their heads, as 8-bit ONNX graphs that take RGBX pixels.

Weights keep to 7 bits: without VNNI, x86 sums pairs of products in 16 bits, and would saturate.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from faceparts.arrays import Floats, Pixels
from faceparts_training.graphs import Builder
from faceparts_training.phi.contrast import GREY, PIXEL_STEP, write_evened
from faceparts_training.phi.layouts import MAP_CELLS, TINY, WINDOW
from faceparts_training.phi.networks import (
    HINT_CHANNELS,
    STEM,
    Layer,
    ScanNetwork,
    TinyNetwork,
    WindowNetwork,
    as_input,
    layers_of,
)
from faceparts_training.phi.rounding import input_moments, rounded

LARGEST_WEIGHT = 63
HEADROOM = 0.9999  # the quantile of a channel's activations that must fit in 8 bits


@dataclass(frozen=True)
class Quantised:
    """A tensor of bytes. Each channel's real value is `(byte - zero) * step`."""

    name: str
    steps: Floats
    zero: int = 0


class Quantiser:
    def __init__(self, network: nn.Module, samples: Pixels) -> None:
        self.g = Builder()
        self.steps: dict[nn.Module, Floats] = {}
        self._moments: dict[nn.Module, Floats] = {}
        layers = layers_of(network.eval())
        hooks = [layer.register_forward_hook(self._measure) for layer in layers]
        with torch.no_grad():
            network(as_input(samples))
        for hook in hooks:
            hook.remove()

    def pixels(self, batch: str) -> Quantised:
        return Quantised(_channels_first(self.g, batch), np.full(4, PIXEL_STEP), GREY)

    def windows(self, layers: Iterable[nn.Module], width: int) -> Quantised:
        """Each pair of pixels becomes one of 8 channels, which the first layer takes faster."""
        g, (stem, *rest) = self.g, layers
        assert isinstance(stem, Layer)
        pixels = write_evened(g, g.input("windows", [None, width, width, 4], np.uint8), width)
        padding = int(stem.conv.padding[1])
        padded = g.Pad(pixels, [padding, padding], np.uint8(GREY), [2])
        pairs = self.pixels(g.Reshape(padded, [0, 0, width // 2 + padding, 8]))
        return self.through(rest, self.layer(stem, pairs, run=2))

    def through(self, layers: Iterable[nn.Module], x: Quantised) -> Quantised:
        for layer in layers:
            x = self.layer(layer, x)
        return x

    def share_steps(self, layer: nn.Module, places: int) -> Floats:
        """One step for each run of channels that will be laid out as `places` cells of one."""
        steps: Floats = self.steps[layer].reshape(-1, places).max(axis=1)
        self.steps[layer] = steps.repeat(places)
        return steps

    def _measure(self, layer: Layer, inputs: tuple[Tensor], output: Tensor) -> None:
        self._moments[layer] = input_moments(layer.conv, *inputs)
        channels = output.float().transpose(0, 1).flatten(1).numpy()
        tops = np.quantile(channels, HEADROOM, axis=1) * 1.2
        # A channel that the samples hardly woke may do more on other photos.
        self.steps[layer] = np.maximum(tops, 0.3 * np.median(tops) + 1e-6) / 255

    def layer(self, layer: nn.Module, x: Quantised, run: int = 1, order: Any = ...) -> Quantised:
        """onnxruntime has one scale for all of a tensor, so the steps go into the weights.

        Each position of `x` holds `run` neighbouring pixels, and if several, its rows are already
        padded. `order` is that of the outputs.
        """
        assert isinstance(layer, Layer)
        conv = nn.utils.fusion.fuse_conv_bn_eval(layer.conv, layer.norm)
        assert conv.bias is not None
        weights, biases = (p.detach().numpy()[order] for p in (conv.weight, conv.bias))
        steps = self.steps[layer][order]
        outputs, channels, height, width = weights.shape
        input_steps = x.steps[:channels].repeat(height * width)
        weights = weights * input_steps.reshape(channels, height, width)
        scales = np.abs(weights).max(axis=(1, 2, 3)) / LARGEST_WEIGHT + 1e-9
        moments = self._moments[layer] / np.outer(input_steps, input_steps)
        weights = rounded(weights / scales[:, None, None, None], moments, LARGEST_WEIGHT)
        weights = np.pad(weights, [(0, 0), (0, len(x.steps) - channels), (0, 0), (0, 0)])
        weights = weights.transpose(0, 2, 3, 1).reshape(outputs, height, width // run, -1)
        output = self.g.QLinearConv(
            *(x.name, 1.0, np.uint8(x.zero)),
            weights.transpose(0, 3, 1, 2).astype(np.int8),
            *(scales / steps, np.zeros(len(scales), np.int8)),
            *(1.0, np.uint8(0)),  # saturating at zero is the ReLU
            np.rint(biases / scales).clip(-1e9, 1e9).astype(np.int32),
            strides=[conv.stride[0], conv.stride[1] // run],
            pads=[conv.padding[0], conv.padding[1] if run == 1 else 0] * 2,
        )
        return Quantised(output, steps)


def scan_map(network: ScanNetwork, samples: Pixels) -> onnx.ModelProto:
    q = Quantiser(network, samples)
    g, (stem, *layers) = q.g, network.fine
    level = g.input("pixels", [None, None, 4], np.uint8)
    # Each run of four pixels becomes one of 16 channels, which the kernel takes twice as fast.
    width = g.Mul(g.Div(g.Shape(level, start=1, end=2), STEM), STEM)
    runs = g.Reshape(g.Slice(level, [0], width, [1]), [0, -1, 4 * STEM])
    fine = q.through(layers, q.layer(stem, q.pixels(g.Unsqueeze(runs, [0])), run=STEM))

    *middle, spread = network.coarse
    steps = q.share_steps(spread, 4)
    by_place = np.arange(4 * len(steps)).reshape(-1, 4).T.ravel()
    places = q.layer(spread, q.through(middle, fine), order=by_place)
    coarse = _shuffled(g, _channels_last(g, places), len(steps))
    cells = g.Squeeze(_channels_last(g, fine), [0])
    cells = g.Concat(cells, g.Slice(coarse, [0, 0], g.Shape(cells, end=2)), axis=2)
    joined = Quantised(_channels_first(g, g.Unsqueeze(cells, [0])), np.append(fine.steps, steps))
    return g.model(map=_real(g, g.Squeeze(_channels_last(g, q.layer(network.join, joined)), [0])))


def _shuffled(g: Builder, x: str, channels: int) -> str:
    """(1, h, w, 2·2·channels) to (2h, 2w, channels). DepthToSpace is slower."""
    halves = g.Transpose(g.Reshape(x, [0, 0, 0, 2, -1]), perm=[0, 1, 3, 2, 4])
    return g.Reshape(g.Flatten(halves, axis=3), [0, -1, channels])


def window(network: WindowNetwork, samples: Pixels) -> onnx.ModelProto:
    q = Quantiser(network, samples)
    g = q.g
    early = q.windows(network.early, WINDOW.width)
    late = q.through(network.late, early)

    hint_steps = q.share_steps(network.hint, MAP_CELLS**2)
    hint = g.Reshape(
        q.through([network.hint], late).name, [-1, HINT_CHANNELS, MAP_CELLS, MAP_CELLS]
    )
    joined = Quantised(g.Concat(early.name, hint, axis=1), np.append(early.steps, hint_steps))

    weights, biases = (p.detach().numpy() for p in network.to_vector.parameters())
    vectors = g.Gemm(
        g.DequantizeLinear(g.Flatten(late.name), 1.0), (weights * late.steps).T, biases
    )
    return g.model(
        vectors=vectors, maps=_real(g, _channels_last(g, q.through(network.to_map, joined)))
    )


def tiny(network: TinyNetwork, samples: Pixels) -> onnx.ModelProto:
    q = Quantiser(network, samples)
    return q.g.model(vectors=_real(q.g, q.g.Flatten(q.windows(network.layers, TINY.width).name)))


def _channels_first(g: Builder, x: str) -> str:
    return g.Transpose(x, perm=[0, 3, 1, 2])


def _channels_last(g: Builder, x: Quantised) -> str:
    return g.Transpose(x.name, perm=[0, 2, 3, 1])


def _real(g: Builder, x: str) -> str:
    """The channels keep their own steps, which the weights of an SVM absorb."""
    return g.DequantizeLinear(x, 1 / 64)
