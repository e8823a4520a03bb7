"""Options that several commands share, and the printing of `--json`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Corruptions = Annotated[
    str | None,
    Option(
        metavar="NAME,…",
        help="Names, composites (fog+motion_blur, fog:2+motion_blur:4), a family, benchmark, extra or all.",
    ),
]
Severities = Annotated[str | None, Option(metavar="LIST", help="Like 1-5 or 1,3,5.")]
Revision = Annotated[str | None, Option(metavar="REV", help="The repository's branch, tag or commit.")]

Source = Annotated[
    str | None,
    Option(
        metavar="S",
        help="The images: a folder, an archive, arrays, shards or hf://datasets/ORG/NAME. "
        "Default: $BUILD_C_SOURCE, then the suite's dataset on the Hub.",
    ),
]
Labels = Annotated[
    Path | None,
    Option(metavar="F", help="A table of file names and classes; for ImageNet also a list of ids, or the devkit."),
]
Annotations = Annotated[Path | None, Option(metavar="F", help="The COCO annotation file.")]
Masks = Annotated[Path | None, Option(metavar="DIR", help="Masks named after the images, to carry unchanged.")]
Clean = Annotated[str | None, Option(metavar="S", help="The original images, to add to a release that has none.")]
Exif = Annotated[
    str | None, Option(metavar="apply|ignore", help="Whether boxes or masks were drawn on images as EXIF turns them.")
]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The column of classes, where a table has several.")]
ImageMember = Annotated[
    str | None, Option(metavar="NAME", help="Which member of a WebDataset sample is the image, such as left.png.")
]
Edition = Annotated[str | None, Option(metavar="NAME", help="Which of ImageNetV2's three versions this is.")]
Split = Annotated[str | None, Option(metavar="test|train", help="The split to use. Default: test.")]
Limit = Annotated[int | None, Option(metavar="N", help="Use a fair subset of N images.")]
Subset = Annotated[Path | None, Option(metavar="F", help="Use the images that this file names.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out unreadable images and list them.")]

Resolution = Annotated[
    int | None, Option(metavar="224|299|64", help="Each has its own published recipe. Default: 224.")
]
Recipe = Annotated[
    str | None,
    Option(
        metavar="NAME|F.toml",
        help="imagenet, imagecorruptions, inception, tiny, cifar or mnist; or a file with your own strengths.",
    ),
]
Plugin = Annotated[list[Path] | None, Option(metavar="F.py", help="A file of your own corruptions; repeatable.")]
NoiseMatrix = Annotated[
    Path | None,
    Option(metavar="F", help="Your copy of MNIST-C's pessimal_noise_matrix. Default: download it when needed."),
]
Styles = Annotated[Path | None, Option(metavar="DIR", help="The paintings, for --corruptions stylize.")]
StyleWeights = Annotated[Path | None, Option(metavar="DIR", help="The folder of vgg_normalised.pth and decoder.pth.")]
Seed = Annotated[int, Option(metavar="N", help="Decides every random draw.")]
Format = Annotated[str | None, Option(metavar="jpeg|png", help="Default: as the suite was published.")]
ShardSize = Annotated[int | None, Option(metavar="N", help="Samples per shard. Default: 1,000 at most.")]

Workers = Annotated[int | None, Option(metavar="N", help="Processes to use. Default: as cores and memory allow.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, indent=2, allow_nan=False))
