"""One model's figures on one dataset, and the results file that holds them."""

import re
from dataclasses import astuple, dataclass, field, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from build_c.errors import UsageError, some_of, unknown_name
from build_c.manifests.dataset import Dataset
from build_c.scores.recipes import IMAGE_RECIPES, SEQUENCE_RECIPE, entries, steps
from build_c.scores.sheets import Sheet, number, open_sheet, plain, write_sheet
from build_c.tables import Row
from build_c.variants import CLEAN, Variant, stored_name

RESULTS_VERSION = 1
MAX_RESULTS_BYTES = 1_000_000_000  # ImageNet-C's 4.8 million predictions take about 300 MB
PACKED = "packed"  # stands for the recipe of a packed set
WHOLE, PART, ALL_CLASSES = "whole", "part", "all"
DEFAULT_PM_K = 10

# One value per sample, or a single one where only the mean is known. Scores are sums of these arrays, so
# the same arithmetic serves both, and an interval follows from the spread of the result.
Values = NDArray[np.float64]
# Keyed by accuracy, flip_probability, top5_distance or pm_k_accuracy.
Measures = dict[str, Values]

CORRUPTION = ("corruption", "perturbation", "distortion", "corruption_type", "corruption_name")
SEVERITY = ("severity", "level", "difficulty")
PREDICTION = ("prediction", "predicted", "pred")
_ACCURACY = ("accuracy", "acc", "top1_accuracy", "top_1_accuracy", "top1_acc", "top_1_acc", "top1", "top_1")
_ERROR = ("error", "err", "error_rate", "top1_error", "top_1_error", "top1_err", "top_1_err")
_MEASURES = ("accuracy", "flip_probability", "top5_distance", "pm_k_accuracy")
_FIGURES = {*_ACCURACY, *_ERROR, *_MEASURES}
_PUBLISHED_SUITES = {"inception": "imagenet", "tiny": "tiny-imagenet", "cifar": "cifar10"}


@dataclass(frozen=True)
class Origin:
    """Where figures come from. Each field is a column of the results file; an empty one is unknown."""

    model: str = ""
    dataset: str = ""
    suite: str = ""
    recipe: str = ""
    storage: str = ""
    source: str = ""
    classes: str = ""
    digest: str = ""

    @classmethod
    def of(cls, dataset: Dataset, model: str, classes: str = ALL_CLASSES) -> "Origin":
        settings, source = dataset.manifest.settings, dataset.manifest.source
        partial = source.partial or source.skipped or settings.split == "train"
        return cls(
            model=model,
            dataset=dataset.root.resolve().name,
            suite=settings.suite,
            recipe=settings.recipe or PACKED,
            storage=settings.format,
            source=PART if partial else WHOLE,
            classes=classes,
            digest=f"sha256:{dataset.manifest.digest}",
        )


@dataclass
class Results:
    origin: Origin
    measures: dict[Variant, Measures]
    samples: int | None = None
    pm_k: int = DEFAULT_PM_K
    difficulty: int = 1
    notes: list[str] = field(default_factory=list)

    def of(self, measure: str) -> dict[Variant, Values]:
        return {variant: held[measure] for variant, held in self.measures.items() if measure in held}


def write_results(path: Path, results: Results) -> None:
    held = [name for name in _MEASURES if results.of(name)] or ["accuracy"]
    rows: list[list[str | float | None]] = [
        ["corruption", "severity", *held, "samples", *(f.name for f in fields(Origin)), "results_version"]
    ]
    for variant, measures in results.measures.items():
        means = [float(measures[name].mean()) if name in measures else None for name in held]
        rows.append([*variant, *means, results.samples, *astuple(results.origin), RESULTS_VERSION])
    write_sheet(path, rows)


def is_results_header(header: list[str]) -> bool:
    names = set(map(plain, header))
    return bool((names & {*CORRUPTION} and names & _FIGURES) or ("key" in names and names & {*PREDICTION}))


def open_results(path: Path) -> Sheet:
    wanted = "corruption, severity and accuracy or error (or, for predictions, key and prediction)"
    return open_sheet(path, is_results_header, wanted, MAX_RESULTS_BYTES)


def read_variant(sheet: Sheet, row: Row, corruption: str, severity: str) -> Variant:
    name = stored_name("_".join(corruption.replace("+", " + ").split()).replace("_+_", "+"))
    level = number(severity) if severity else None
    if name == CLEAN.corruption and not level:
        return CLEAN
    if not name:
        raise sheet.error(row, "the corruption is missing.")
    if not severity:
        raise sheet.error(row, f"{name} has no severity.")
    if level is None or not level.is_integer() or (name == CLEAN.corruption):
        raise sheet.error(row, f"{name} has no severity {severity!r}; clean is at 0 and the rest at 1 to 5.")
    return Variant(name, int(level))


def read_figures(sheet: Sheet, given: Origin | None = None, recipe: str | None = None) -> Results:
    """Read a row per variant, from `eval` or from anyone; `given` or `recipe` describe the latter."""
    rows = list(sheet.rows)
    corruption, severity = sheet.column(*CORRUPTION), sheet.column(*SEVERITY)
    if corruption is None or severity is None:
        raise UsageError(f"{sheet.path} has no severity column.")
    if not rows:
        raise UsageError(f"{sheet.path} has a header but no results.")
    origin, samples = _read_origin(sheet, rows)
    variants = [read_variant(sheet, row, row.cells[corruption], row.cells[severity]) for row in rows]
    columns = _read_measures(sheet, rows)
    notes = []
    if origin.digest:
        if given and given.digest != origin.digest:
            raise UsageError(f"{sheet.path} was measured on another dataset than {given.dataset}.")
    elif given:
        origin = Origin(origin.model, *astuple(given)[1:])
    else:
        assumed = recipe or _likely_recipe(variants, columns)
        origin = Origin(origin.model, suite=_PUBLISHED_SUITES.get(assumed, assumed), recipe=assumed)
        if assumed == "imagenet" and not recipe:
            notes.append("The file names no dataset, so it is taken as ImageNet-C at 224; if not, give --recipe.")
    if recipe and recipe != origin.recipe:
        raise UsageError(f"{sheet.path} was measured with the recipe {origin.recipe}, not {recipe}.")
    measures: dict[Variant, Measures] = {}
    lines: dict[Variant, int] = {}
    for index, (row, variant) in enumerate(zip(rows, variants, strict=True)):
        _check_variant(sheet, row, origin.recipe, variant)
        if variant in lines:
            raise sheet.error(row, f"{variant} is a duplicate of line {lines[variant]}; keep one row.")
        lines[variant] = row.line
        held = {name: np.array([values[index]]) for name, values in columns.items() if values[index] is not None}
        if held:
            measures[variant] = held
        else:
            notes.append(f"Line {row.line} ({variant}) has no figure and is left out.")
    if not measures:
        raise UsageError(f"{sheet.path} has no figure in any row.")
    return Results(origin, measures, samples, notes=notes)


def _read_origin(sheet: Sheet, rows: list[Row]) -> tuple[Origin, int | None]:
    def same_in_all_rows(name: str) -> str:
        column = sheet.column(name)
        values = [] if column is None else sorted({row.cells[column] for row in rows} - {""})
        if len(values) > 1:
            raise UsageError(f"{sheet.path} mixes rows of more than one {name}: {some_of(values)}.")
        return values[0] if values else ""

    version = same_in_all_rows("results_version")
    if not version:
        return Origin(same_in_all_rows("model")), None
    if number(version) != RESULTS_VERSION:
        raise UsageError(f"{sheet.path} has results_version {version}; upgrade build-c to open it.")
    cells = {f.name: same_in_all_rows(f.name) for f in fields(Origin)}
    if missing := [name for name, cell in cells.items() if not cell]:
        raise UsageError(f"{sheet.path} has lost its {missing[0]} column, which says what was measured.")
    # A count may come back from a spreadsheet as 50,000 or 50000.00.
    count = re.sub(r"[.,]\d{1,2}$|\D", "", same_in_all_rows("samples"))
    return Origin(**cells), int(count) if count else None


def _read_measures(sheet: Sheet, rows: list[Row]) -> dict[str, list[float | None]]:
    columns = {}
    for name, headings in (("error", _ERROR), ("accuracy", _ACCURACY), *((n, (n,)) for n in _MEASURES[1:])):
        if (column := sheet.column(*headings)) is not None:
            is_share = name != "top5_distance"
            sheet.check_unit(rows, [column] if is_share else [])
            columns[name] = sheet.shares(rows, column) if is_share else [sheet.figure(r, column) for r in rows]
    if "error" in columns:
        from_error = [None if error is None else 1 - error for error in columns.pop("error")]
        stated = columns.setdefault("accuracy", from_error)
        for index, (row, accuracy) in enumerate(zip(rows, from_error, strict=True)):
            if (other := stated[index]) is None:
                stated[index] = accuracy
            elif accuracy is not None and abs(accuracy - other) > 0.0101:  # both may be rounded to a point
                raise sheet.error(row, "accuracy and error do not add up to 100%.")
    return columns


def _likely_recipe(variants: list[Variant], columns: dict[str, list[float | None]]) -> str:
    if "flip_probability" in columns or "top5_distance" in columns:
        return SEQUENCE_RECIPE
    only_in_mnist = entries("mnist").keys() - entries("imagenet").keys()
    return "mnist" if any(variant.corruption in only_in_mnist for variant in variants) else "imagenet"


def _check_variant(sheet: Sheet, row: Row, recipe: str, variant: Variant) -> None:
    if recipe not in (*IMAGE_RECIPES, SEQUENCE_RECIPE, PACKED):
        raise unknown_name("recipe", recipe, (*IMAGE_RECIPES, SEQUENCE_RECIPE))
    if recipe == PACKED and variant != CLEAN:
        raise sheet.error(row, f"a packed set has no {variant}, only {CLEAN}.")
    try:
        steps(recipe, variant)
    except UsageError as error:
        raise sheet.error(row, error) from None
