"""The benchmark that a table is taken to be of when `eval` did not write it and no dataset is given."""

from build_c.errors import UsageError
from build_c.recipes.catalogue import find_recipe
from build_c.recipes.recipe import Recipe
from build_c.scores.inputs.sheets import plain
from build_c.scores.metrics import Metric
from build_c.scores.records.origin import Origin
from build_c.suites.catalogue import SUITES
from build_c.suites.suite import Benchmark, Suite
from build_c.variants import Variant


def assumed_origin(metric: Metric, held: list[Variant], named: str | None, words: str) -> tuple[Origin, list[str]]:
    """The first benchmark in this metric that has the recipe `named`, or else the most of `held`; and notes.

    `words` are what the table says of itself, in a title or a dataset column.
    """
    choices = _benchmarks(metric)
    if named:
        recipe = find_recipe(named)
        suite = next((suite for suite, each in choices if each.recipe.name == recipe.name), choices[0][0])
        return _origin(suite, recipe), []

    def shared(choice: tuple[Suite, Benchmark]) -> int:
        return len({variant.corruption for variant in held} & choice[1].recipe.by_name.keys())

    suite, taken = max(choices, key=shared)
    mentioned = [each for each in choices if _squashed(each[1].title) in _squashed(words) and shared(each)]
    suite, meant = max(mentioned, key=lambda choice: len(choice[1].title), default=(suite, taken))
    if meant.recipe.name != taken.recipe.name:
        raise UsageError(
            f"The table mentions {meant.title}, but would be taken as {_title(taken)}; "
            f"give --recipe {meant.recipe.name} or --recipe {taken.recipe.name}."
        )
    if metric.like:
        note = f"The file records no dataset, so its recipe is taken as {meant.recipe.name}."
    else:
        note = f"The file records no dataset, so it is taken as {_title(meant)}; if not, give --recipe."
    return _origin(suite, meant.recipe), [note]


def _benchmarks(metric: Metric) -> list[tuple[Suite, Benchmark]]:
    """The suites' own come before their relatives."""
    suites = [each for each in SUITES.values() if each.is_benchmark and each.kind.computed]
    suites = [each for each in suites if each.metric in (metric.name, metric.like)] or suites
    found = [(suite, benchmark) for suite in suites for benchmark in suite.benchmarks.values()]
    return sorted(found, key=lambda choice: choice[1].recipe is not choice[0].recipe)


def _squashed(words: str) -> str:
    return plain(words).replace("_", "")


def _origin(suite: Suite, recipe: Recipe) -> Origin:
    return Origin(suite=suite.name, recipe=recipe.name, data_version=recipe.data_version)


def _title(benchmark: Benchmark) -> str:
    return f"{benchmark.title} at {benchmark.resolution}" if benchmark.resolution else benchmark.title
