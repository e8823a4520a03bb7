"""The benchmark that a table is taken to be of when it names no dataset."""

from build_c.recipes.catalogue import find_recipe
from build_c.recipes.recipe import Recipe
from build_c.scores.metrics import Metric
from build_c.scores.origin import Origin
from build_c.suites.catalogue import SUITES
from build_c.suites.suite import Suite
from build_c.variants import Variant


def assumed_origin(model: str, metric: Metric, held: list[Variant], named: str | None) -> tuple[Origin, list[str]]:
    """The first benchmark in this metric that has the recipe `named`, or else the most of `held`; and notes."""
    suites = [each for each in SUITES.values() if each.is_benchmark and not each.is_packed]
    suites = [each for each in suites if each.metric in (metric.name, metric.like)] or suites
    choices = [(suite, suite.recipe) for suite in suites if suite.recipe]
    if named:
        recipe = find_recipe(named)
        choices += [(suite, other) for suite in suites for other, _ in suite.resolutions.values()]
        name = next((suite.name for suite, other in choices if other.name == recipe.name), "")
        return _origin(model, name or ("" if metric.per_sample else suites[0].name), recipe), []
    names = {variant.corruption for variant in held}
    suite, recipe = max(choices, key=lambda choice: len(names & choice[1].by_name.keys()))
    fitting = {other.name for _, other in choices if names <= other.by_name.keys()}
    note = f"The file names no dataset, so it is taken as {_title(suite)}; if not, give --recipe."
    return _origin(model, suite.name, recipe), [note] if len(fitting) != 1 and len(choices) > 1 else []


def _origin(model: str, suite: str, recipe: Recipe) -> Origin:
    return Origin(model, suite=suite, recipe=recipe.name, data_version=recipe.data_version)


def _title(suite: Suite) -> str:
    sizes = [size for size, (recipe, _) in suite.resolutions.items() if recipe is suite.recipe]
    return suite.about.title + "".join(f" at {size}" for size in sizes)
