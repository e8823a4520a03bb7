"""Look at a user's images before the long work, so that reading them destroys none."""

import dataclasses
import logging
import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.pool import ThreadPool
from typing import NamedTuple, TypeVar

import numpy as np

from build_c.checks import FULL_RANGE, NO_BACKGROUND, range_text
from build_c.console import log, progress_bar
from build_c.errors import UsageError, some_of
from build_c.sources.images import deep_values, read_format, unrotated_image
from build_c.sources.locations import UnreadableImage
from build_c.sources.pixels import PixelFormat, Values, bounds, on_background, split_alpha
from build_c.sources.samples import Location

WHITE = "#ffffff"
_MOST_MEASURED = 256  # deep images; the order of a build is a fair sample
_MOST_SORTED = 200_000  # values of one image
_NEARLY_WHITE = 248

Result = TypeVar("Result")


class Survey(NamedTuple):
    """`reading` is what the manifest records. `unusable` replaces the images that `--skip-bad` must leave out."""

    reading: dict[str, str]
    unusable: dict[Location, Location]


@dataclasses.dataclass(frozen=True)
class _Unusable:
    path: str
    name: str
    problem: str

    def describe(self) -> str:
        return self.name

    def read(self) -> bytes:
        raise UnreadableImage(self.name, self.problem)


def survey_images(images: Sequence[Location], reading: Mapping[str, str], *, skip_bad: bool = False) -> Survey:
    """Decide `range` and `background`, or stop. Each is recorded only if an image needs it."""
    formats = _each(read_format, images)
    problems = {image: found.problem for image, found in formats.items() if found.problem}
    if problems and not skip_bad:
        image, problem = next(iter(problems.items()))
        raise UsageError(
            f"{image.describe()} has {problem}; {len(problems):,} of {len(images):,} image(s) are like that. "
            "Save the bands that your model sees as a grey or RGB image, or leave these out with --skip-bad."
        )
    if animated := [image.describe() for image, found in formats.items() if found.is_animated]:
        log.info(f"Taking the first frame of {len(animated):,} animation(s): {some_of(animated, 3)}.")

    chosen = {"range": _choose_range(formats, reading.get("range"))}
    chosen["background"] = _choose_background(formats, reading.get("background"), chosen["range"])
    if "range" in reading and not chosen["range"]:
        log.info("--range changes nothing, since no image has more than 8 bits.")
    return Survey(
        {name: value for name, value in {**reading, **chosen}.items() if value},
        {image: _Unusable(image.path, image.describe(), problem) for image, problem in problems.items()},
    )


def _each(function: Callable[[Location], Result | None], images: Sequence[Location]) -> dict[Location, Result]:
    """Return the results that are not None. A damaged image has none: the task that meets it will name it."""

    def attempt(image: Location) -> Result | None:
        try:
            return function(image)
        except Exception:  # decoders raise many kinds
            return None

    if not images:
        return {}
    found, threads = {}, min(8, os.cpu_count() or 1, len(images))
    with (
        warnings.catch_warnings(action="ignore"),
        progress_bar("Checking the images", len(images), "img", delay=2) as bar,
        ThreadPool(threads) as pool,
    ):
        for image, result in zip(images, pool.imap(attempt, images, 1 + len(images) // 1000), strict=True):
            bar.update()
            if result is not None:
                found[image] = result
    return found


class Extent(NamedTuple):
    """The lowest and highest value of a deep image, and its type's value for white.

    The usual values leave out outliers, black and white, which may be dead pixels, a caption or "no data".
    """

    low: float
    high: float
    usual_low: float
    usual_high: float
    white: float
    has_nan: bool

    @classmethod
    def of(cls, values: Values) -> "Extent":
        colours, _ = split_alpha(values)
        finite = colours[np.isfinite(colours)]
        low, high = (finite.min().item(), finite.max().item()) if finite.size else (0, 0)
        white = bounds(FULL_RANGE, values.dtype)[1]
        some = finite[:: 1 + finite.size // _MOST_SORTED]
        greys = some[(some != 0) & (some != white)]
        usual = np.quantile(greys, (0.001, 0.999), method="nearest").tolist() if greys.size else (low, high)
        return cls(low, high, usual[0], usual[1], white, finite.size < colours.size)

    @property
    def fits(self) -> bool:
        return 0 <= self.low <= self.high <= self.white and not self.has_nan

    @property
    def is_faint(self) -> bool:
        """Whether it would come out dark or flat, as 14 bits or fewer do."""
        return 0 < self.usual_high < self.white / 4 or 0 < self.usual_high - self.usual_low < self.white / 8


def _choose_range(formats: Mapping[Location, PixelFormat], given: str | None) -> str | None:
    deep = [image for image, found in formats.items() if found.is_deep]
    if not deep:
        return None
    if given:
        return given
    check_range(_each(lambda image: Extent.of(deep_values(image)), deep[:_MOST_MEASURED]))
    return FULL_RANGE if any(found.pillow_misreads for found in formats.values()) else None


def check_range(extents: Mapping[Location, Extent]) -> None:
    """Stop unless deep images use their type's range. A few may be dark, as some photographs are."""
    wrong = {image: extent for image, extent in extents.items() if not extent.fits}
    are_all_dim = all(extent.high < extent.white / 2 for extent in extents.values())  # as 15 bits are
    faint = {image: each for image, each in extents.items() if each.is_faint or (are_all_dim and each.high)}
    if not wrong and len(faint) > (max(1, len(extents) / 4) if len(faint) < len(extents) else 0):
        wrong = faint
    if not wrong:
        if faint:
            log.info(
                f"{len(faint):,} image(s) are faint at the full range: {some_of([i.describe() for i in faint], 3)}."
            )
        return
    low, high = min(each.low for each in wrong.values()), max(each.high for each in wrong.values())
    white = max(each.white for each in wrong.values())
    if wrong is faint and high >= white / 4:
        low, high = min(each.usual_low for each in wrong.values()), max(each.usual_high for each in wrong.values())
    likely = (0, 2 ** math.ceil(math.log2(high + 1)) - 1) if high > 2 and 0 <= low < high / 2 else (low, high)
    if likely[0] == likely[1]:
        likely = (min(0, low), high or white)
    and_nan = ", and NaN" if any(each.has_nan for each in wrong.values()) else ""
    raise UsageError(
        f"{len(wrong):,} of {len(extents):,} measured image(s), such as {next(iter(wrong)).describe()}, have values "
        f"mostly from {low:g} to {high:g}{and_nan}, where black is 0 and white would be {white}. "
        f"Give the values of black and white, such as --range={range_text(*likely)}"
        + (", or --range=full if the images are meant to be so faint." if wrong is faint else ".")
    )


class _Alpha(NamedTuple):
    bands: int
    is_mostly_partial: bool  # as a band of measurements is, and transparency seldom
    vanishes_on_white: bool


def _choose_background(
    formats: Mapping[Location, PixelFormat], given: str | None, value_range: str | None
) -> str | None:
    def measure(location: Location) -> _Alpha | None:
        stored = unrotated_image(location, value_range)
        image = stored.convert("RGBA")
        counts = image.getchannel("A").histogram()
        if not any(counts[:255]):
            return None
        has_content = any(low != high for low, high in image.getextrema())  # type: ignore[misc]
        is_blank = np.asarray(on_background(image, WHITE)).min() >= _NEARLY_WHITE
        return _Alpha(len(stored.getbands()), 2 * sum(counts[1:255]) > sum(counts), bool(has_content and is_blank))

    transparent = _each(measure, [image for image, found in formats.items() if found.has_alpha])
    if not transparent or given == NO_BACKGROUND:
        return given if transparent else None
    for image, alpha in {} if given else transparent.items():
        if alpha.is_mostly_partial and formats[image].alpha_may_be_a_band:
            raise UsageError(
                f"{image.describe()} has {alpha.bands} bands. The last is marked as alpha, but looks like a "
                "measurement, such as infrared. Give --background=none to drop it, or --background=white if it is "
                "transparency."
            )
        if alpha.vanishes_on_white:
            raise UsageError(
                f"{image.describe()} is transparent, and would be blank on white. Give a colour, such as "
                "--background=black, or --background=none to ignore the transparency."
            )
    names = [image.describe() for image in transparent]
    advice = "" if given else " --background chooses another colour."
    log.info(f"Laying {len(names):,} transparent image(s) on {given or 'white'}: {some_of(names, 3)}.{advice}")
    return given or WHITE


for _decoder in ("imagecodecs", "tifffile"):  # they log remarks on metadata, which Python would print
    logging.getLogger(_decoder).addHandler(logging.NullHandler())
