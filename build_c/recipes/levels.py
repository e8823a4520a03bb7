"""The continuous scale of a corruption: level 0 is clean, 1 to 5 are its severities, and 10 is the end.

Up to 5, ImageNet-C's scales are the fractional severities of CCC (Press et al. 2023). The rest is our own. Like the
severities, a released scale must never change, because manifests store levels.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from build_c.corruptions import portable

LEVEL = "level"  # its name in a recipe file
TOP_LEVEL = 10

Points = Mapping[float, Any]  # the value of a parameter at some levels


@dataclass(frozen=True)
class Scale:
    """How a corruption goes on below, between and above its severities.

    Without any `points`, it only goes from its first severity to its last.
    """

    points: Mapping[str, Points] = field(default_factory=dict)  # by parameter, besides the severities
    rounding: Mapping[str, Callable[[float], int]] = field(default_factory=dict)  # for an integer; the default is round
    reciprocal: tuple[str, ...] = ()  # parameters whose reciprocal is interpolated
    fixed: Mapping[str, Any] = field(default_factory=dict)  # more arguments for the kernel

    def value(self, name: str, severities: Points, level: float, *, is_integer: bool) -> Any:
        """Return a parameter's value at a level, from its values at the severities."""
        points = {**self.points.get(name, {}), **severities}
        if level in points:
            return points[level]
        geometric = level > len(severities)
        if name in self.reciprocal:
            return 1 / interpolate({at: 1 / each for at, each in points.items()}, level, geometric=geometric)
        value = interpolate(points, level, geometric=geometric)
        return self.rounding.get(name, round)(value) if is_integer else value

    def only_ends(self) -> Self:
        """Return a copy for other severities. The points between the ends were made for the old ones."""
        ends = {name: {at: each[at] for at in each if at in (0, TOP_LEVEL)} for name, each in self.points.items()}
        return replace(self, points=ends)


def interpolate(points: Points, level: float, *, geometric: bool = False) -> Any:
    """Return the value at a level, from the two points around it. Text and booleans come from the nearer one.

    With `geometric`, a positive value changes by the same factor for each level, and not by the same amount.
    """
    below = max((at for at in points if at <= level), default=min(points))
    above = min((at for at in points if at >= level), default=max(points))
    first, second = points[below], points[above]
    if first == second:
        return first
    fraction = (level - below) / (above - below)
    if isinstance(first, str | bool) or isinstance(second, str | bool):
        return first if fraction < 0.5 else second
    if geometric and first > 0 and second > 0:
        return float(first * portable.exp(fraction * portable.log(second / first)))
    return first + (second - first) * fraction


def _round_to_one_or_more(value: float) -> int:
    return round(max(1, value))


# CCC does not interpolate the number of layers, but has one for each quarter of a level.
_ZOOM_LAYERS = (1, 3, 6, 9, 12, 13, 14, 15, 16, 14, 13, 12, 11, 12, 12, 13, 13, 13, 12, 11, 11)

# At level 10, a classifier is near chance or the kernel has reached its bounds.
IMAGENET_SCALES = {
    "gaussian_noise": Scale({"sigma": {0: 0, 10: 2}}),
    "shot_noise": Scale({"photons": {0: math.inf, 10: 0.25}}, reciprocal=("photons",)),
    "impulse_noise": Scale({"amount": {0: 0, 10: 0.9}}),
    "defocus_blur": Scale({"radius": {0: 0, 10: 64}, "alias_sigma": {0: 0}}, fixed={"as_ccc": True}),
    "glass_blur": Scale(
        {"sigma": {0: 0, 10: 12}, "reach": {0: 0, 10: 24}, "passes": {0: 0}}, {"reach": _round_to_one_or_more}
    ),
    "motion_blur": Scale({"radius": {0: 0, 10: 128}, "sigma": {0: 0, 10: 128}}, {"radius": math.ceil}),
    "zoom_blur": Scale(
        {
            "step": {0: 0.01, 10: 0.1},
            "layers": {quarter / 4: layers for quarter, layers in enumerate(_ZOOM_LAYERS)} | {10: 32},
        }
    ),
    "snow": Scale({"mean": {10: 0.72}, "threshold": {0: 1}, "keep": {0: 1, 10: 0.35}}, {"blur_radius": math.ceil}),
    "frost": Scale({"image_weight": {0: 1, 10: 0.1}, "frost_weight": {0: 0, 10: 1.1}}),
    "fog": Scale({"strength": {0: 0, 10: 20}, "decay": {0: 2, 10: 1.2}}),
    "brightness": Scale({"shift": {0: 0, 10: 1}}),
    "contrast": Scale({"factor": {0: 1, 10: 0.004}}),
    "elastic_transform": Scale({"alpha": {0: 0, 10: 1}, "sigma": {0: 999 / 244}, "jitter": {0: 0}}),
    "pixelate": Scale({"fraction": {0: 1, 10: 0.02}}),
    "jpeg_compression": Scale({"quality": {0: 85, 10: 1}}),
    "speckle_noise": Scale({"sigma": {0: 0, 10: 5}}),
    "gaussian_blur": Scale({"sigma": {0: 0, 10: 48}}),
    "spatter": Scale({"mean": {10: 0.82}, "threshold": {0: 0.72}, "strength": {0: 0}}),
    "saturate": Scale({"factor": {0: 1, 10: 100}, "shift": {0: 0, 10: 1}}),
}
