"""A Kalman filter for values that change at a nearly constant rate."""

import math
from dataclasses import dataclass

import numpy as np

from faceparts.arrays import Floats

SURPRISE = 4  # a squared error of this many variances is a change of course, not noise


@dataclass(frozen=True)
class Dynamics:
    """Standard deviations, in the units of the values and in seconds."""

    noise: float  # of a measurement
    first_rate: float  # of the rate, before anything is known of it
    agility: float  # of the rate's change in a second
    persistence: float = math.inf  # how long a rate lasts, which bounds a long prediction


class Kalman:
    """The values are independent and measured together, so they share one 2×2 covariance.

    Steady values are smoothed hard. A measurement far from the prediction widens the covariance
    first, so a sudden move is followed without the lag that such smoothing would bring.
    """

    def __init__(self, first: Floats, dynamics: Dynamics) -> None:
        self.values: Floats = first.astype(float)
        self.rates: Floats = np.zeros(len(first))
        self._dynamics = dynamics
        self._covariance = dynamics.noise**2, 0.0, dynamics.first_rate**2

    def predict(self, seconds: float) -> None:
        kept = math.exp(-seconds / self._dynamics.persistence)
        step = seconds if kept == 1 else self._dynamics.persistence * (1 - kept)
        self.values = self.values + step * self.rates
        self.rates = kept * self.rates
        value, both, rate = self._covariance
        jolts = self._dynamics.agility**2 * seconds
        self._covariance = (
            value + step * (2 * both + step * rate) + jolts * seconds**2 / 3,
            kept * (both + step * rate) + jolts * seconds / 2,
            kept**2 * rate + jolts,
        )

    def correct(self, measured: Floats, unit: float = 1) -> None:
        """`unit` is the length in which the dynamics are stated, for values that have a scale."""
        errors, noise = measured - self.values, self._dynamics.noise**2
        value, both, rate = self._covariance
        squared = float(errors @ errors) / len(errors) / unit**2
        widening = max(squared / (SURPRISE * (value + noise)), 1) ** 2
        value, both, rate = widening * value, math.sqrt(widening) * both, widening * rate
        gain, rate_gain = value / (value + noise), both / (value + noise)
        self.values = self.values + gain * errors
        self.rates = self.rates + rate_gain * errors
        self._covariance = (1 - gain) * value, (1 - gain) * both, rate - rate_gain * both
