"""The options that several commands share. A command's help lists them in this order, under their purpose."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from build_c.recipes.catalogue import outside_files, recipe_names

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

COMMON = "Options"
_READING = "Reading the source"
_CHOOSING = "Using fewer images"
_CORRUPTING = "How images are corrupted"
_STORING = "Storage"
_CARD = "The card"
_RUNNING = "Running"


@dataclass(frozen=True)
class Option:
    """An option that goes to the library as it was typed. Its default, and the check of its value, are there."""

    purpose: str
    metavar: str
    help: str
    type: Any = str

    def parameter(self, name: str) -> inspect.Parameter:
        flag = "--" + name.replace("_", "-")
        declared = typer.Option(flag, metavar=self.metavar, help=self.help, rich_help_panel=self.purpose)
        annotation = Annotated[self.type | None, declared]  # type: ignore[name-defined]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_SHARED = {
    "source": Option(
        COMMON,
        "S",
        "The images: a folder, an archive, arrays, shards or hf://datasets/ORG/NAME. "
        "Default: $BUILD_C_SOURCE, then the suite's dataset on the Hub.",
    ),
    "out": Option(COMMON, "DIR", "Where to build; a rerun resumes. Default: a folder named after the suite."),
    "corruptions": Option(
        COMMON, "NAME,…", "Names, composites (fog+motion_blur, fog:2+motion_blur:4), a family, benchmark, extra or all."
    ),
    "severities": Option(COMMON, "LIST", "Like 1-5 or 1,3,5."),
    "labels": Option(
        _READING, "F", "A table of file names and classes; for ImageNet also a list of ids, or the devkit."
    ),
    "annotations": Option(_READING, "F", "The COCO annotation file."),
    "masks": Option(_READING, "DIR", "Masks named after the images, to carry unchanged."),
    "clean": Option(_READING, "S", "The original images, to add to a release that has none."),
    "split": Option(_READING, "test|train", "The split to use. Default: test."),
    "edition": Option(_READING, "NAME", "Which of ImageNetV2's three versions this is."),
    "label_column": Option(_READING, "NAME", "The column of classes, where a table has several."),
    "image_member": Option(_READING, "NAME", "Which member of a WebDataset sample is the image, such as left.png."),
    "exif": Option(_READING, "apply|ignore", "Whether boxes or masks were drawn on images as EXIF turns them."),
    "revision": Option(_READING, "REV", "The repository's branch, tag or commit."),
    "limit": Option(_CHOOSING, "N", "Use a fair subset of N images.", int),
    "subset": Option(_CHOOSING, "F", "A list of the images to use, or robustbench for its 5,000 of ImageNet."),
    "skip_bad": Option(_CHOOSING, "", "Leave out unreadable images and list them.", bool),
    "recipe": Option(_CORRUPTING, "NAME|F.toml", f"{', '.join(recipe_names())}; or a file with your own strengths."),
    "resolution": Option(_CORRUPTING, "224|299|64", "Each has its own published recipe. Default: 224.", int),
    "keep_size": Option(_CORRUPTING, "", "Keep each image's size, whatever size --recipe was published for.", bool),
    "seed": Option(_CORRUPTING, "N", "Decides every random draw. Default: 0.", int),
    "plugin": Option(_CORRUPTING, "F.py", "A file of your own corruptions; repeatable.", list[Path]),
    **{file.option: Option(_CORRUPTING, file.metavar, file.help) for file in outside_files()},
    "format": Option(_STORING, "jpeg|png", "Default: as the suite was published."),
    "shard_size": Option(_STORING, "N", "Samples per shard. Default: 1,000 at most.", int),
    "manifest_only": Option(_STORING, "", "Write the card and manifest, and no shard.", bool),
    "title": Option(_CARD, "T", "The dataset's name."),
    "license": Option(_CARD, "L", "Such as cc-by-4.0."),
    "author": Option(_CARD, "A", "Repeatable.", list[str]),
    "description": Option(_CARD, "F", "A text file."),
    "workers": Option(_RUNNING, "N", "Processes to use. Default: as cores and memory allow.", int),
    "scheduler": Option(_RUNNING, "ADDRESS", "Run on this Dask cluster."),
}


def shared(*names: str) -> dict[str, Option]:
    return {name: _SHARED[name] for name in sorted(names, key=list(_SHARED).index)}


def with_options(options: Mapping[str, Option]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Offer `options` beside a command's own parameters. Those that the user gives arrive in its `**options`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command).parameters.values()
        first = [each for each in own if each.kind is each.POSITIONAL_OR_KEYWORD]
        last = [each for each in own if each.kind is each.KEYWORD_ONLY]

        def run(**values: Any) -> None:
            command(**{name: value for name, value in values.items() if value is not None or name not in options})

        added = [option.parameter(name) for name, option in options.items()]
        run.__doc__ = command.__doc__
        run.__signature__ = inspect.Signature([*first, *added, *last])  # type: ignore[attr-defined]
        return run

    return decorate
