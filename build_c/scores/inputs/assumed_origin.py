"""The benchmark that a table is taken to be of when `eval` did not write it and no dataset is given."""

from build_c.errors import UsageError
from build_c.recipes.catalogue import find_recipe
from build_c.recipes.recipe import Recipe
from build_c.scores.inputs.sheets import plain
from build_c.scores.metrics import Metric
from build_c.scores.records.origin import Origin
from build_c.suites.catalogue import SUITES
from build_c.suites.suite import Suite
from build_c.variants import Variant


def assumed_origin(metric: Metric, held: list[Variant], named: str | None, words: str) -> tuple[Origin, list[str]]:
    """The first benchmark in this metric that has the recipe `named`, or else the most of `held`; and notes.

    `words` are what the table says of itself, in a title or a dataset column.
    """
    suites = [each for each in SUITES.values() if each.is_benchmark and not each.is_packed]
    suites = [each for each in suites if each.metric in (metric.name, metric.like)] or suites
    choices = [(suite, suite.recipe) for suite in suites if suite.recipe]
    if named:
        recipe = find_recipe(named)
        choices += [(suite, other) for suite in suites for other, _ in suite.resolutions.values()]
        choices.sort(key=lambda choice: choice[1].name != recipe.name)
        return _origin(choices[0][0], recipe), []
    names = {variant.corruption for variant in held}
    suite, recipe = max(choices, key=lambda choice: len(names & choice[1].by_name.keys()))
    mentioned = [choice for choice in choices if _squashed(choice[0].about.title) in _squashed(words)]
    meant, its_recipe = max(mentioned, key=lambda choice: len(choice[0].about.title), default=(suite, recipe))
    if its_recipe.name != recipe.name:
        raise UsageError(
            f"The table mentions {meant.about.title}, but would be taken as {_title(suite)}; "
            f"give --recipe {its_recipe.name} or --recipe {recipe.name}."
        )
    if metric.like:
        return _origin(suite, recipe), [f"The file records no dataset, so its recipe is taken as {recipe.name}."]
    note = f"The file records no dataset, so it is taken as {_title(meant)}; if not, give --recipe."
    return _origin(meant, recipe), [note]


def _squashed(words: str) -> str:
    return plain(words).replace("_", "")


def _origin(suite: Suite, recipe: Recipe) -> Origin:
    return Origin(suite=suite.name, recipe=recipe.name, data_version=recipe.data_version)


def _title(suite: Suite) -> str:
    sizes = [size for size, (recipe, _) in suite.resolutions.items() if recipe is suite.recipe]
    return suite.about.title + "".join(f" at {size}" for size in sizes)
