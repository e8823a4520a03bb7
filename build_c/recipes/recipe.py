"""The types that declare a corruption and a recipe."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from build_c.errors import BuildCError, UsageError, unknown_name
from build_c.manifests.manifest import Format, Parameters, ParameterValues, Plugin
from build_c.recipes.assets import Asset
from build_c.recipes.levels import LEVEL, TOP_LEVEL, Points, Scale, interpolate
from build_c.recipes.parameters import Bounds, FloatRange, Parameter, default_bounds, is_integer, severities_for
from build_c.recipes.preprocessing import Preprocessing
from build_c.recipes.streams import StreamRules
from build_c.variants import SEVERITIES

# The groups of corruptions. `--corruptions all` selects the first three.
BENCHMARK, EXTRA, PLUGIN, ON_REQUEST = "benchmark", "extra", "plugin", "on request"

Pixels = NDArray[np.uint8]

# A built-in kernel is given as "module:function" inside `build_c.corruptions`, so that a recipe does not load Numba.
Kernel = str | Callable[..., Any]

# A corruption's name is also a word of --corruptions, a config of `datasets`, and a folder name, even on Windows.
_VALID_NAME = r"[a-z][a-z0-9_]{0,63}"
_RESERVED_NAMES = rf"clean|identity|all|{BENCHMARK}|{EXTRA}|{PLUGIN}|default|con|prn|aux|nul|com\d|lpt\d"


class KernelError(BuildCError):
    """A user's corruption function failed, or returned a wrong result."""


@dataclass(frozen=True)
class Corruption:
    """One corruption of a recipe: a function, and its parameters at each severity.

    Args:
        name: Lower-case letters, digits and underscores.
        kernel: A function `(image, rng, **parameters) -> image`. Both images are uint8 arrays of shape (H, W, C).
            `rng` is a `build_c.Rng`, which must be the only source of randomness.
        parameters: Each is a tuple with one value for each severity, a single value for all, or a `Parameter`.
            A recipe file can change them.
        group: "benchmark" counts in the mean scores, and "extra" does not. "on request" is built only when it is named.
        family: A name for similar corruptions, such as "noise".
        column: Its heading in the published table, if that is not `name`.
        severities: The severities that it has.
        published_at: The only severity that is built by default, as in MNIST-C.
        fixed: More keyword arguments for the kernel, which a recipe file cannot change.
        assets: The files that the kernel needs.
        frames: The number of frames, if the kernel returns a sequence.
        fresh_noise: Whether each frame is the first frame with new noise, and not a step from the frame before.
        grainy: Whether its images are larger than usual as JPEG. This is used to estimate disk space.
        moves_pixels: Whether it moves objects away from their boxes and masks.
        portable: Whether it gives the same bytes on every machine.
        lossless: Whether it was published as PNG, even if the rest of its recipe was JPEG.
        own_paper: A title and a BibTeX entry, if it was published apart from its recipe.
        scale: How its levels go on below and above its severities. By default, there are only those between them.
        levels: The level of each severity, if a recipe file chose them. Do not set it yourself.

    Example:
        >>> def darken(image, rng, *, amount):
        ...     return image - image.clip(max=amount)
        >>> corruption = Corruption("darken", darken, {"amount": (10, 20, 40, 80, 160)})
    """

    name: str
    kernel: Kernel
    parameters: Mapping[str, Parameter | ParameterValues] = field(default_factory=dict)
    group: str = BENCHMARK
    family: str | None = None
    column: str = ""
    severities: tuple[int, ...] = SEVERITIES
    published_at: int | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    assets: tuple[Asset, ...] = ()
    frames: int = 1
    fresh_noise: bool = False
    grainy: bool = False
    moves_pixels: bool = False
    portable: bool = True
    lossless: bool = False
    own_paper: tuple[str, str] | None = None
    scale: Scale = field(default_factory=Scale)
    levels: tuple[float, ...] = ()

    @property
    def default_severities(self) -> tuple[int, ...]:
        """The severities that are built when the user names none."""
        return (self.published_at,) if self.published_at else self.severities

    @property
    def parameter_values(self) -> Parameters:
        """The values of the parameters, without their bounds."""
        return {name: each.values if isinstance(each, Parameter) else each for name, each in self.parameters.items()}

    @property
    def described_parameters(self) -> Parameters:
        """The parameters as a recipe file would give them: where it chose levels, those and what they do not decide."""
        if not self.levels:
            return self.parameter_values
        return {LEVEL: self.levels} | {name: v for name, v in self.parameter_values.items() if not self.varies(name)}

    def varies(self, name: str) -> bool:
        """Return whether a parameter depends on the level."""
        return name in self.scale.points or isinstance(self.parameter_values.get(name), tuple)

    @property
    def level_range(self) -> FloatRange | None:
        """The ends of its continuous scale, or None if it has none."""
        count = len(severities_for(self.parameter_values.values(), default=()))
        if self.scale.points:
            return FloatRange(0, max(count, TOP_LEVEL))
        return FloatRange(1, count) if count else None

    @property
    def severity_range(self) -> FloatRange | None:
        """The ends of its fractional severities. They are its levels, unless a recipe file chose some."""
        ends = self.level_range
        return FloatRange(ends.low, len(self.levels)) if ends and self.levels else ends

    def level_of(self, severity: float) -> float:
        """Return the level of a severity, which may be fractional."""
        if not self.levels:
            return severity
        return float(interpolate(dict(enumerate((0, *self.levels))), severity))

    def bounds(self, name: str) -> Bounds:
        """Return the bounds of one parameter."""
        if name not in self.parameters:
            raise unknown_name(f"parameter of {self.name},", name, self.parameters)
        parameter = self.parameters[name]
        return parameter.bounds if isinstance(parameter, Parameter) else default_bounds(parameter)

    def arguments(self, severity: float) -> dict[str, Any]:
        """Return the kernel's keyword arguments at a severity, which may be fractional, without the assets."""
        level = self.level_of(severity)
        severities = severities_for(self.parameter_values.values(), SEVERITIES if self.levels else self.severities)
        arguments = {} if level in severities else dict(self.scale.fixed)
        for name, values in self.parameter_values.items():
            known: Points = {each: values[each - 1] if isinstance(values, tuple) else values for each in severities}
            arguments[name] = self.scale.value(name, known, level, is_integer=is_integer(values, self.bounds(name)))
        return arguments | dict(self.fixed)

    def with_parameters(self, parameters: Parameters) -> Self:
        """Return a copy with other parameter values. Tuples of another length change the number of severities."""
        changed = {name: Parameter(values, self.bounds(name)) for name, values in parameters.items()}
        severities = severities_for(parameters.values(), self.severities)
        scale = self.scale.only_ends() if changed else self.scale
        return replace(self, parameters={**self.parameters, **changed}, severities=severities, scale=scale)

    def with_levels(self, levels: Iterable[float]) -> Self:
        """Return a copy whose severities 1, 2, 3 and so on are these levels of its scale."""
        levels = tuple(levels)
        return replace(self, levels=levels, severities=tuple(range(1, len(levels) + 1)))


@dataclass(frozen=True, eq=False)
class Recipe:
    """The definition of a benchmark: its corruptions, and how its images are resized and stored.

    The output of a published recipe must never change. To change it, declare a second recipe with the same name and
    a higher `data_version`, so that old manifests can still be rebuilt.

    Args:
        name: The value of `--recipe`.
        corruptions: The corruptions, in the order of the published tables.
        preprocessing: How an image is resized before it is corrupted. With None, it keeps its size.
        storage: The format in which the benchmark is stored: "jpeg" or "png".
        citation: A BibTeX entry for the dataset card.
        data_version: The version of its output.
        default: The group that is built when the user names no corruption.
        grey: Whether source images are converted to greyscale.
        colour: Whether greyscale arrays are converted to RGB before they are corrupted.
        clean: A function `image -> image` that makes the clean image, if that is not the preprocessed image.
        in_families: Whether its scores are reported by family.
        has_mce: Whether its errors may be divided by those of a reference model.
        score_note: A sentence that is shown on its cards and with every score.
        stream: The order of its corruptions, if it makes one long stream in place of variants.
        altered: Whether a recipe file changed its parameters. Do not set it yourself.
        calibration: How `calibrate` set its severities, in words for the card. It comes from a recipe file.
        plugins: The plugins that added corruptions to it. Do not set it yourself.

    Example:
        >>> invert = Corruption("invert", lambda image, rng: 255 - image, severities=(1,))
        >>> recipe = Recipe("negative", (invert,))
    """

    name: str
    corruptions: tuple[Corruption, ...]
    preprocessing: Preprocessing | None = None
    storage: Format = "png"
    citation: str = ""
    data_version: int = 1
    default: str = "all"
    grey: bool = False
    colour: bool = False
    clean: Kernel | None = None
    in_families: bool = True
    has_mce: bool = True
    score_note: str = ""
    altered: bool = False
    plugins: tuple[Plugin, ...] = ()
    calibration: str = ""
    stream: StreamRules | None = None

    @cached_property
    def by_name(self) -> dict[str, Corruption]:
        """The corruptions, by name."""
        return {corruption.name: corruption for corruption in self.corruptions}

    @property
    def severities(self) -> tuple[int, ...]:
        """The severities that a user may ask for: 1 to 5, unless a corruption has more."""
        return max([SEVERITIES, *(corruption.severities for corruption in self.corruptions)], key=len)

    @property
    def families(self) -> tuple[str, ...]:
        """The names of the families, in order."""
        return tuple(dict.fromkeys(corruption.family for corruption in self.corruptions if corruption.family))

    @cached_property
    def frames(self) -> dict[str, int]:
        """The number of frames in each sequence. It is empty for a recipe of still images."""
        return {corruption.name: corruption.frames for corruption in self.corruptions if corruption.frames > 1}

    @property
    def makes_stills(self) -> bool:
        """Whether it makes single images under each corruption, and neither sequences of frames nor a stream."""
        return not self.frames and not self.stream

    @property
    def assets(self) -> tuple[Asset, ...]:
        """The assets of all its corruptions."""
        return tuple(dict.fromkeys(asset for corruption in self.corruptions for asset in corruption.assets))

    def with_parameters(self, parameters: Mapping[str, Parameters], **fields: Any) -> Self:
        """Return a copy with other parameter values.

        Args:
            parameters: The new values, by corruption and then by parameter.
            **fields: Other fields to replace, such as `name`.

        Example:
            >>> import build_c
            >>> imagenet = build_c.get_recipe("imagenet")
            >>> gentle = imagenet.with_parameters({"gaussian_noise": {"sigma": (0.02, 0.04, 0.06)}}, name="gentle")
        """
        for name in parameters:
            if name not in self.by_name:
                raise unknown_name("corruption", name, self.by_name)
        corruptions = tuple(each.with_parameters(parameters.get(each.name, {})) for each in self.corruptions)
        return replace(self, corruptions=corruptions, **fields)


def kernel_function(kernel: Kernel) -> Callable[..., Pixels]:
    """Return the function of a kernel. A built-in kernel is imported now."""
    return resolve_name(f"build_c.corruptions.{kernel}") if isinstance(kernel, str) else kernel


def check_corruption_name(name: str, families: Iterable[str]) -> None:
    """Check the name that a user gave to a new corruption."""
    if not re.fullmatch(_VALID_NAME, name):
        raise UsageError(
            f"A corruption cannot be called {name!r}. Use up to 64 lower-case letters, digits and underscores, "
            "and start with a letter."
        )
    if re.fullmatch(_RESERVED_NAMES, name) or name in families:
        raise UsageError(f"A corruption cannot be called {name!r}, because that word is reserved.")


def check_result(result: object, shape: tuple[int, ...], name: str) -> Pixels:
    """Check what a user's corruption function returned, and copy it, because the function may reuse its memory."""
    if isinstance(result, np.ndarray):
        if (result.dtype, result.shape) == (np.uint8, shape):
            return np.array(result, order="C")
        found = f"a {result.dtype} array of shape {result.shape}"
    else:
        found = "None" if result is None else f"a {type(result).__module__}.{type(result).__name__}"
    raise KernelError(f"The corruption {name} must return a uint8 array of shape {shape}, but returned {found}.")
