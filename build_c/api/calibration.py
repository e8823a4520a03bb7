"""The function that fits a recipe's severities to a dataset."""

from collections.abc import Iterable
from typing import Annotated, Any

from build_c import options
from build_c.checks import AnyPath
from build_c.options import CORRUPTION, COUNT, PATH, PATH_OR_NAME, SELECTION, SOURCE, TEXT, Option, given, public

Targets = str | Iterable[float] | None


@public
def calibrate(
    *,
    out: Annotated[AnyPath, Option("The recipe file to write.", PATH, "F.toml")],
    source: options.Source = None,
    ssim: Annotated[Targets, Option("The mean SSIM to the clean image at each severity.", metavar="0.9,0.8,…")] = None,
    retain: Annotated[
        Targets, Option("The fraction of its clean score that --model keeps at each severity.", metavar="0.9,0.8,…")
    ] = None,
    model: Annotated[object, Option("Any model that `eval` takes.", metavar="M")] = None,
    plot: Annotated[AnyPath | None, Option("Draw the score against the level: .png, .pdf or .svg.", PATH, "F")] = None,
    corruptions: options.Corruptions = None,
    suite: Annotated[
        str | None,
        Option(
            "The build whose pixels to measure. Default: coco with --annotations, corrupt with --images, else folder.",
            TEXT,
            "NAME",
            SOURCE,
        ),
    ] = None,
    images: options.Images = None,
    labels: options.Labels = None,
    annotations: options.Annotations = None,
    masks: options.Masks = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    image_member: options.ImageMember = None,
    exif: options.Exif = None,
    range: options.Range = None,
    background: options.Background = None,
    limit: Annotated[
        int | None, Option("The images in the sample. Default: 100, or 500 with a model.", COUNT, "N", SELECTION)
    ] = None,
    subset: options.Subset = None,
    skip_bad: options.SkipBad = False,
    recipe: Annotated[
        AnyPath | None, Option("The base. Default: imagecorruptions.", PATH_OR_NAME, "NAME|F.toml", CORRUPTION)
    ] = None,
    keep_size: options.KeepSize = False,
    seed: options.Seed = None,
    plugin: options.Plugin = None,
    format: options.Format = None,
    quality: options.Quality = None,
    device: options.Device = None,
    precision: options.Precision = None,
    normalize: options.Normalize = None,
    input_size: options.InputSize = None,
    skip_checks: options.SkipChecks = False,
    batch_size: options.BatchSize = None,
    prompts: options.Prompts = None,
    metric: options.Metric = None,
    mask_values: options.MaskValues = None,
    ignore_label: options.IgnoreLabel = None,
    workers: Annotated[int | None, Option("Threads to use. Default: one for each core.", COUNT, "N")] = None,
) -> dict[str, Any]:
    """Find the levels at which each corruption has a given effect on your images, and write them as a recipe file.

    Returns:
        What `calibrate --json` prints. Its `corruptions` have a dict for each severity, with the `target`, the
        `level`, the `value` that it gave, the `margin` of its 95% interval, and whether the target was `met`.

    Example:
        >>> result = build_c.calibrate(source="images", ssim=[0.9, 0.7, 0.5], out="mine.toml")
        >>> folder = build_c.build("folder", source="images", recipe="mine.toml")
    """
    chosen = given(locals())
    from build_c.calibration import calibrate

    return calibrate.calibrate(chosen)
