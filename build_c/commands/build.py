"""The commands that build a dataset: one per suite, `pack` and `reproduce`."""

import inspect
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from build_c.commands.options import Corruptions, Json, Severities, find_manifest, print_json

app = typer.Typer()

Source = Annotated[
    str | None,
    Option(
        metavar="S",
        help="The images: a folder, an archive, arrays, shards or hf://datasets/ORG/NAME. "
        "Default: $BUILD_C_SOURCE, then the suite's dataset on the Hub.",
    ),
]
Recipe = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Resize and corrupt as imagenet, inception, tiny, cifar or mnist does. "
        "Default: imagenet's strengths at each image's own size.",
    ),
]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where to build. Default: a folder named after the suite.")]
Workers = Annotated[int | None, Option(metavar="N", help="Processes to use. Default: one per available core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Labels = Annotated[
    Path | None,
    Option(
        metavar="F",
        help="Labels for a source without class folders: Kaggle's CSV, a WordNet id per line, or the devkit.",
    ),
]
Annotations = Annotated[Path | None, Option(metavar="F", help="The COCO annotation file.")]
NoiseMatrix = Annotated[
    Path | None,
    Option(metavar="F", help="Your copy of MNIST-C's pessimal_noise_matrix. Default: download it when needed."),
]

# Each is an argument of `build_c.build` under the same name, with its default.
_OPTIONS: dict[str, tuple[Any, Any]] = {
    "source": (Source, None),
    "out": (Out, None),
    "labels": (Labels, None),
    "annotations": (Annotations, None),
    "split": (Annotated[str, Option(metavar="test|train", help="The split to corrupt.")], "test"),
    "resolution": (Annotated[int, Option(metavar="224|299|64", help="Each has its own published recipe.")], 224),
    "recipe": (Recipe, None),
    "noise_matrix": (NoiseMatrix, None),
    "corruptions": (Corruptions, None),
    "severities": (Severities, None),
    "seed": (Annotated[int, Option(metavar="N", help="Decides every random draw.")], 0),
    "format": (Annotated[str | None, Option(metavar="jpeg|png", help="Default: as the suite was published.")], None),
    "limit": (Annotated[int | None, Option(metavar="N", help="Use a fair subset of N images.")], None),
    "subset": (Annotated[Path | None, Option(metavar="F", help="Use the images that this file names.")], None),
    "shard_size": (Annotated[int | None, Option(metavar="N", help="Samples per shard. Default: 1,000 at most.")], None),
    "workers": (Workers, None),
    "scheduler": (Scheduler, None),
    "skip_bad": (Annotated[bool, Option("--skip-bad", help="Leave out unreadable images and list them.")], False),
    "as_json": (Json, False),
}
_STORING = ("out", "limit", "subset", "shard_size", "workers", "scheduler", "skip_bad", "as_json")
_CORRUPTING = ("corruptions", "severities", "seed", "format", *_STORING)
_SUITES = {
    "demo": ("Build ImageNet-C's corruptions on a few bundled photographs, offline.", ()),
    "imagenet": ("Build ImageNet-C.", ("source", "labels", "resolution")),
    "tiny-imagenet": ("Build Tiny-ImageNet-C.", ("source", "labels", "split")),
    "cifar10": ("Build CIFAR-10-C.", ("source", "split")),
    "cifar100": ("Build CIFAR-100-C.", ("source", "split")),
    "mnist": ("Build MNIST-C.", ("source", "split", "noise_matrix")),
    "folder": (
        "Corrupt your own images, labelled by class folders or not at all.",
        ("source", "recipe", "noise_matrix"),
    ),
    "coco": ("Corrupt COCO's images at their own size, with their annotations.", ("source", "annotations")),
    "imagenet-p": ("Build ImageNet-P's perturbation sequences.", ("source", "labels")),
}


def _command(suite: str | None, options: tuple[str, ...]) -> Callable[..., None]:
    """A function with those options in its signature, which is where Typer looks for them."""

    def command(*, as_json: bool, **given: Any) -> None:
        from build_c.builders.build import build

        started = time.monotonic()
        _report(build(suite or given.pop("suite"), **given), started, as_json)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter(name, keyword, annotation=_OPTIONS[name][0], default=_OPTIONS[name][1]) for name in options
    ]
    if suite is None:
        parameters.insert(0, inspect.Parameter("suite", keyword, annotation=_PackedSet))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _packed_name(name: str) -> str:
    from build_c.builders.packed import PACKED
    from build_c.errors import unknown_name

    if name.lower() not in PACKED:
        raise unknown_name("test set", name, PACKED)
    return name


_PackedSet = Annotated[
    str,
    Option(
        "--as",
        metavar="NAME",
        callback=_packed_name,
        help="imagenet-a, imagenet-r, imagenet-sketch, imagenet-v2, stylized-imagenet, objectnet, "
        "imagenet-vid-robust or ytbb-robust.",
    ),
]

for _name, (_help, _own) in _SUITES.items():
    app.command(_name, help=_help, rich_help_panel="Build")(_command(_name, (*_own, *_CORRUPTING)))
app.command("pack", help="Freeze your copy of a shifted test set as it is.", rich_help_panel="Build")(
    _command(None, ("source", *_STORING))
)


@app.command(rich_help_panel="Build")
def reproduce(
    manifest: Annotated[str, typer.Argument(help="A manifest.json, its folder, or a Hub repository.")],
    source: Source = None,
    out: Out = None,
    corruptions: Corruptions = None,
    severities: Severities = None,
    revision: Annotated[str | None, Option(help="The repository's branch, tag or commit.")] = None,
    labels: Labels = None,
    annotations: Annotations = None,
    noise_matrix: NoiseMatrix = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Rebuild all or part of a dataset from its manifest, and prove it identical."""
    from build_c.builders import build
    from build_c.console import say

    started = time.monotonic()
    root = build.reproduce(
        find_manifest(manifest, revision), source=source, out=out, corruptions=corruptions, severities=severities,
        workers=workers, scheduler=scheduler, labels=labels, annotations=annotations, noise_matrix=noise_matrix,
    )  # fmt: skip
    say("Every shard is identical to the manifest's.")
    _report(root, started, as_json)


def _report(root: Path, started: float, as_json: bool) -> None:
    from tqdm import tqdm

    from build_c.manifests.dataset import open_dataset
    from build_c.manifests.summary import headline, summary

    dataset = open_dataset(root)
    if as_json:
        print_json(summary(dataset))
        return
    folder = str(root.relative_to(Path.cwd()) if root.is_relative_to(Path.cwd()) else root)
    typed = shlex.quote(f"./{folder}" if folder.startswith("-") else folder)
    typer.echo(headline(dataset))
    typer.echo(f"took      {tqdm.format_interval(time.monotonic() - started)}")
    typer.echo(f"look at   {Path(folder, 'preview.jpg')}")
    typer.echo(f"next      build-c verify {typed}")
