"""The functions that describe a recipe or a dataset."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from build_c import options
from build_c.checks import AnyPath
from build_c.options import ADDRESS, PATH, Option, given, public
from build_c.variants import Levels

if TYPE_CHECKING:
    from build_c.manifests.verification import Verification

Dataset = Annotated[AnyPath, Option("A dataset's folder, its repository as ORG/NAME, or its bucket.", ADDRESS)]


@public
def list_corruptions(*, recipe: options.Recipe = None, plugin: options.Plugin = None) -> list[dict[str, Any]]:
    """List a recipe's corruptions with their severities and parameters. The default recipe is imagenet.

    Returns:
        A dict for each corruption, as `list --json` prints it.

    Example:
        >>> names = [each["name"] for each in build_c.list_corruptions(recipe="mnist")]
    """
    from build_c.recipes.recipe_files import load_recipe

    corruptions = load_recipe(str(recipe or "imagenet"), plugin or ()).corruptions  # type: ignore[arg-type]
    fields = ("name", "group", "family", "severities", "default_severities")
    return [
        {field: getattr(each, field) for field in fields} | {"strengths": each.described_parameters}
        for each in corruptions
    ]


@public
def preview(
    image: Annotated[AnyPath | None, Option("An image file. Default: one of the demo's photographs.", PATH)] = None,
    *,
    out: Annotated[
        AnyPath, Option("Default: preview.png. A .gif animates the sequences of imagenet-p.", PATH, "F.png")
    ] = "preview.png",
    corruptions: options.Corruptions = None,
    severities: Annotated[Levels, Option("Such as 1-5, 0-10 or 0.5,2.5. Default: 1-5.", metavar="LIST")] = None,
    recipe: options.Recipe = None,
    seed: options.Seed = None,
    plugin: options.Plugin = None,
    range: options.Range = None,
    background: options.Background = None,
) -> Path:
    """Draw one image under every corruption and severity.

    Returns:
        The picture's file.

    Example:
        >>> picture = build_c.preview(corruptions="fog,snow", out="weather.png")
    """
    chosen = given(locals(), "out")
    from build_c.builders.preview import draw_preview

    draw_preview(Path(out), chosen)
    return Path(out)


@public
def info(dir: Dataset, *, revision: options.Revision = None) -> dict[str, Any]:
    """Summarise a dataset.

    Returns:
        What `info --json` prints.

    Example:
        >>> digest = build_c.info("imagenet-c")["digest"]
    """
    from build_c.manifests.summary import summary
    from build_c.remote.lookup import find_dataset

    return summary(find_dataset(dir, revision))


@public
def verify(
    dir: Dataset,
    *,
    against: Annotated[
        AnyPath | None, Option("Also compare with another build, and say why they differ.", ADDRESS, "MANIFEST")
    ] = None,
    revision: options.Revision = None,
) -> "Verification":
    """Check every byte of a dataset against its manifest.

    Returns:
        A result with `ok`, `problems`, `digest` and `shards`.

    Example:
        >>> assert build_c.verify("imagenet-c").ok
    """
    from build_c.remote import lookup

    return lookup.verify(dir, revision, lookup.find_manifest(against) if against else None)
