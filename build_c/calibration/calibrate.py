"""A calibration, from the options to the result."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import xxhash

from build_c import checks
from build_c.calibration import output
from build_c.calibration.measures import Measure, Retention, Ssim
from build_c.calibration.output import Calibrated, Severity
from build_c.calibration.sample import Sample, Threads, open_sample, source_name
from build_c.calibration.search import Search
from build_c.console import progress_bar, warn
from build_c.corruptions.stream import Stream
from build_c.errors import UsageError, some_of
from build_c.evaluation.loop import model_spec
from build_c.evaluation.models.registry import open_model
from build_c.evaluation.settings import EvalSettings, split_options
from build_c.evaluation.tasks.registry import choose_task
from build_c.files import temporary_folder
from build_c.manifests.manifest import Parameters
from build_c.options import Options, given
from build_c.recipes.corruptor import Corruptor, bind_kernel
from build_c.recipes.levels import LEVEL
from build_c.recipes.recipe import Recipe
from build_c.recipes.recipe_files import apply_parameters, load_recipe
from build_c.variants import CLEAN, MAX_SEVERITY, Variant, by_corruption

SSIM_IMAGES, MODEL_IMAGES = 100, 500  # the default sizes of the sample
_ALWAYS_MET = 0.01  # a smaller miss is met, however large the sample is


def calibrate(options: Options) -> dict[str, Any]:
    """Write the recipe file and the plot that the options of `build_c.calibrate` describe."""
    targets, model = _targets(options), options.get("model")
    output.check_paths(options)
    settings, source = split_options(given(options, "ssim", "retain", "model", "out", "plot", "limit", "workers"))
    if model is None and (unused := [name for name in options if hasattr(settings, name)]):
        raise UsageError(f"{checks.flag(unused[0])} is for a --model, and --ssim uses none.")
    size = options.get("limit", SSIM_IMAGES if model is None else MODEL_IMAGES)
    with (
        temporary_folder() as work,
        Threads(options.get("workers")) as pool,
        open_sample(source, size, work, pool) as sample,
    ):
        base, names = load_recipe(sample.recipe.name, options.get("plugin", ())), _names(sample)
        tables = _changed_tables(base, sample.recipe)
        with _open_measure(model, settings, sample, pool) as measure:
            results = []
            with progress_bar("Calibrating", len(names), " corruptions") as bar:
                for name in names:
                    probe = _Probe(sample, measure, base, name, tables.get(name, {}), len(targets))
                    results.append(probe.calibrate(targets))
                    bar.update()
    images = f"{len(sample.images):,} images of {source_name(source)} (seed {sample.seed}), {sample.storage}"
    return output.write(options, output.Calibration(base.name, tables, results, targets, measure, images))


def _targets(options: Options) -> tuple[float, ...]:
    """Return the targets from the mildest to the hardest."""
    chosen = [name for name in ("ssim", "retain", "model") if name in options]
    if chosen not in (["ssim"], ["retain", "model"]):
        raise UsageError("Give either --ssim, such as 0.9,0.8,0.7,0.6,0.5, or both --model and --retain.")
    flag, text = checks.flag(chosen[0]), ",".join(map(str, checks.several(options[chosen[0]])))
    try:
        words = re.split(r"[,;\s]+", text.strip(" ,;[]"))
        targets = [float(word[:-1]) / 100 if word.endswith("%") else float(word) for word in words]
    except ValueError:
        targets = []
    if not (2 <= len(targets) == len(set(targets)) <= MAX_SEVERITY and all(0 < each < 1 for each in targets)):
        raise UsageError(
            f"{flag} takes 2 to {MAX_SEVERITY} different numbers between 0 and 1, one for each severity, such as "
            f"0.9,0.7,0.5; got {text[:100]!r}."
        )
    return tuple(sorted(targets, reverse=True))


def _names(sample: Sample) -> list[str]:
    """Return the chosen corruptions that have a scale."""
    chosen = list(by_corruption(sample.variants[1:]))
    names = [name for name in chosen if name in sample.recipe.by_name and sample.recipe.by_name[name].level_range]
    if not names:
        raise UsageError("--corruptions must name a corruption that has levels. A composite takes those of its parts.")
    if others := [name for name in chosen if name not in names]:
        warn(f"Not calibrated, for lack of a scale of their own: {some_of(others, 20)}.")
    return names


def _changed_tables(base: Recipe, recipe: Recipe) -> dict[str, Parameters]:
    """Return what a --recipe file changes in its base. The new file keeps it."""
    tables = {}
    for name, corruption in recipe.by_name.items():
        published = base.by_name[name].parameter_values
        tables[name] = {
            key: value for key, value in corruption.described_parameters.items() if published.get(key) != value
        }
    return {name: table for name, table in tables.items() if table}


@contextmanager
def _open_measure(model: object, settings: EvalSettings, sample: Sample, pool: Threads) -> Iterator[Measure]:
    if model is None:
        yield Ssim(sample.images, pool)
        return
    if sample.reader is None:
        raise UsageError("`corrupt` reads no labels, so a --model has no score there. Use --ssim.")
    task_type = choose_task(sample.reader.info, settings)
    with open_model(model_spec(model, task_type.name, settings)) as loaded:
        task = task_type(loaded, sample.reader.info, settings)
        task.inspect_targets(sample.reader.annotations())
        yield Retention(sample.images, pool, task)


class _Probe:
    """Measures one corruption. Each level goes through a recipe file's table, so the pixels are those of the file."""

    def __init__(
        self, sample: Sample, measure: Measure, base: Recipe, name: str, table: Parameters, count: int
    ) -> None:
        self._sample, self._measure, self._base, self._count = sample, measure, base, count
        self._corruption = base.by_name[name]
        self._kept = {
            key: value
            for key, value in table.items()
            if not self._corruption.varies(key) and not isinstance(value, tuple) and key != LEVEL
        }
        # These show whether two levels differ. A blank image would hide a blur.
        self._few_images = sorted(sample.images[:16], key=lambda image: -image.clean[::4, ::4].std())[:2]
        self._rows: dict[tuple[float, int, int], Any] = {}  # by level, number of images and severity

    def calibrate(self, targets: Sequence[float]) -> Calibrated:
        ends, measure, size = self._corruption.level_range, self._measure, len(self._sample.images)
        assert ends
        search = Search(self, (ends.low, ends.high), size, targets, measure.precision)
        levels, severities = search.run(), []
        if len(levels) < 2:  # a recipe file cannot have fewer severities
            levels = {}
        for severity, (target, level) in enumerate(levels.items(), 1):
            rows = self._measured(level, size, severity)  # now with the severity's own random numbers, as in a build
            value, margin = measure.score(rows), measure.margin(rows)
            tolerance = margin if search.reaches(target, measure.largest_miss) else 0
            met = abs(value - target) <= max(tolerance, _ALWAYS_MET)
            severities.append(Severity(severity, target, self._shown(level), value, margin, met))
        table = self._table(tuple(levels.values())) if levels else {}
        curve = [point._replace(level=self._shown(point.level)) for point in search.curve()]
        return Calibrated(self._corruption.name, table, severities, curve)

    def scores(self, level: float, counts: Sequence[int]) -> list[float]:
        rows = self._measured(level, max(counts))
        return [self._measure.score(rows[:count]) for count in counts]

    def pixels(self, level: float) -> str:
        corruptor = self._corruptor(level, 1)
        return xxhash.xxh3_128_hexdigest(b"".join(image.corrupted(corruptor).tobytes() for image in self._few_images))

    def _measured(self, level: float, count: int, severity: int = 1) -> Any:
        key = level, count, severity if severity > 1 and self._is_random(level) else 1
        if key not in self._rows:
            corruptor = self._corruptor(level, severity)
            self._rows[key] = self._measure.rows(lambda image: image.corrupted(corruptor), count)
        return self._rows[key]

    def _is_random(self, level: float) -> bool:
        """Return whether the kernel takes any number from its stream."""
        used, unused = Stream(0, "", 0, ""), Stream(0, "", 0, "")
        kernel = bind_kernel(self._recipe(level), Variant(self._corruption.name, 1), self._sample.assets)
        kernel(np.array(np.atleast_3d(self._few_images[0].clean)), used)
        return used.number(0, 1) != unused.number(0, 1)

    def _corruptor(self, level: float, severity: int) -> Corruptor:
        recipe = self._recipe(level) if level else self._base
        variant = Variant(self._corruption.name, severity) if level else CLEAN
        return Corruptor(recipe, [variant], self._sample.seed, self._sample.assets, keep_grey=self._sample.keeps_grey)

    def _recipe(self, level: float) -> Recipe:
        return apply_parameters(self._base, {self._corruption.name: self._table((level,) * self._count)})

    def _table(self, levels: tuple[float, ...]) -> Parameters:
        """Return the table of a recipe file. Where `level` is a parameter's name, it lists the parameters instead."""
        corruption = self._corruption
        if LEVEL not in map(str.lower, corruption.parameters):
            return {LEVEL: levels, **self._kept}
        varying = filter(corruption.varies, corruption.parameters)
        return {key: tuple(_tidy(corruption.arguments(level)[key]) for level in levels) for key in varying} | self._kept

    def _shown(self, level: float) -> float:
        """Return a level as the file has it. C-bar has a scale of its own."""
        return _tidy(self._corruption.arguments(level)[LEVEL]) if LEVEL in self._corruption.scale.points else level


def _tidy(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value
