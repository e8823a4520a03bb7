"""What a corruption and a recipe declare."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from build_c.manifests.manifest import Format, Plugin, Strengths, Values
from build_c.recipes.limits import Limit, Parameter, limit_of
from build_c.recipes.preparation import Preparation
from build_c.variants import SEVERITIES

BENCHMARK, EXTRA, PLUGIN, ON_REQUEST = "benchmark", "extra", "plugin", "on request"  # the last is outside `all`

# A function of (image, draws, nearest, **strengths), or its "module:function" in `build_c.corruptions`.
# By name, so that reading a recipe does not load Numba.
Kernel = str | Callable[..., Any]
Pixels = NDArray[np.uint8]


def kernel_function(kernel: Kernel) -> Callable[..., Pixels]:
    return resolve_name(f"build_c.corruptions.{kernel}") if isinstance(kernel, str) else kernel


class Loaded(NamedTuple):
    """`value` is what the kernel gets, and is pickled for the workers. A manifest records `hashes`."""

    value: Any
    hashes: Mapping[str, str] = {}


@dataclass(frozen=True)
class OutsideFile:
    """An input that build-c does not carry. A build takes it as `option`, and the kernel as `argument`.

    `load` checks it by hash. `metavar` and `help` describe its flag. `stand_in` gives a value for the self-check,
    if there is one to be made.
    """

    option: str
    argument: str
    load: Callable[[Path | None], Loaded]
    metavar: str = "F"
    help: str = ""
    stand_in: Callable[[], Any] | None = None


@dataclass(frozen=True)
class Corruption:
    """`parameters` are its strengths, which a recipe file may alter. `fixed` arguments are no strengths.

    `published_at` is the one severity that is built by default. `column` is its heading in the published table,
    where that is not its name. A sequence has more than one of `frames`; with `fresh_noise`, each is the first
    with new noise, and does not follow from the one before it.
    `grainy` results take more room as JPEG. Only `portable` ones have the same bytes on every machine.
    A `lossless` one was published as PNG, whatever its recipe's storage.
    """

    name: str
    kernel: Kernel
    parameters: Mapping[str, Parameter | Values] = field(default_factory=dict)
    group: str = BENCHMARK
    family: str | None = None
    column: str = ""
    severities: tuple[int, ...] = SEVERITIES
    published_at: int | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    needs: tuple[OutsideFile, ...] = ()
    frames: int = 1
    fresh_noise: bool = False
    grainy: bool = False
    moves_pixels: bool = False
    portable: bool = True
    lossless: bool = False
    own_paper: tuple[str, str] | None = None  # the title and citation of a set that was published apart

    @property
    def default_severities(self) -> tuple[int, ...]:
        return (self.published_at,) if self.published_at else self.severities

    @property
    def strengths(self) -> Strengths:
        return {name: each.values if isinstance(each, Parameter) else each for name, each in self.parameters.items()}

    def limit(self, name: str) -> Limit:
        declared = self.parameters[name]
        return declared.limit if isinstance(declared, Parameter) else limit_of(declared)

    def at(self, severity: int) -> dict[str, Any]:
        """The kernel's keyword arguments, outside files aside."""
        strengths = self.strengths.items()
        return {name: v[severity - 1] if isinstance(v, tuple) else v for name, v in strengths} | dict(self.fixed)

    def with_strengths(self, strengths: Strengths) -> Self:
        """Lists of another length change the number of severities."""
        changed = {name: Parameter(values, self.limit(name)) for name, values in strengths.items()}
        severities = severities_for(strengths.values(), self.severities)
        return replace(self, parameters={**self.parameters, **changed}, severities=severities)


def severities_for(values: Iterable[object], usual: tuple[int, ...] = SEVERITIES) -> tuple[int, ...]:
    """As many as the longest of some strengths has values, or the `usual` ones if none has several."""
    count = max((len(each) for each in values if isinstance(each, list | tuple)), default=0)
    return tuple(range(1, count + 1)) if count > 1 else usual


@dataclass(frozen=True, eq=False)
class Recipe:
    """Its output never changes: other bytes are another `data_version`, declared beside this one.

    `corruptions` are in the order of the published tables. `storage` is how the benchmark was stored.
    `default` is the group built when none is named. Results are cut down to whole levels unless `nearest`.
    `clean` is the kernel that gives the clean image, where that is not the prepared one itself.
    `in_families` says that its scores are published by family. Unless it `has_mce`, they are never divided by a
    reference model's. `score_note` is shown on its cards and beside every score.
    A `colour` recipe first repeats a grey image into three channels. An `altered` one has a user's strengths.
    """

    name: str
    corruptions: tuple[Corruption, ...]
    preparation: Preparation | None
    storage: Format
    citation: str
    data_version: int = 1
    default: str = "all"
    grey: bool = False
    colour: bool = False
    nearest: bool = False
    clean: Kernel | None = None
    in_families: bool = True
    has_mce: bool = True
    score_note: str = ""
    altered: bool = False
    plugins: tuple[Plugin, ...] = ()

    @cached_property
    def by_name(self) -> dict[str, Corruption]:
        return {corruption.name: corruption for corruption in self.corruptions}

    @property
    def severities(self) -> tuple[int, ...]:
        """Those that may be asked for: five, unless a user's strengths have more."""
        return max([SEVERITIES, *(each.severities for each in self.corruptions)], key=len)

    @property
    def families(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.family for each in self.corruptions if each.family))

    @cached_property
    def frames(self) -> dict[str, int]:
        """The length of each sequence; empty in a recipe of still images."""
        return {each.name: each.frames for each in self.corruptions if each.frames > 1}

    @property
    def outside_files(self) -> tuple[OutsideFile, ...]:
        return tuple(dict.fromkeys(file for corruption in self.corruptions for file in corruption.needs))

    def with_strengths(self, strengths: Mapping[str, Strengths], **changes: Any) -> Self:
        """This recipe with other strengths, by corruption, and other fields."""
        corruptions = tuple(each.with_strengths(strengths.get(each.name, {})) for each in self.corruptions)
        return replace(self, corruptions=corruptions, **changes)
