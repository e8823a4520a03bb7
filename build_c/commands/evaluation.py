"""The `eval` command."""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from build_c.commands import options as o
from build_c.console import say

app = typer.Typer()

_MODEL = "The model"


@app.command("eval", rich_help_panel="Score models")
def evaluate(
    context: typer.Context,
    model: Annotated[
        str,
        Option(
            metavar="M",
            help="A timm or transformers model's name, Hub id or folder; or file.py:name, of a torch.nn.Module (float "
            "N×C×H×W in 0 to 1) or of a function (uint8 N×H×W×C).",
            rich_help_panel=_MODEL,
        ),
    ],
    dataset: Annotated[
        str | None,
        typer.Argument(metavar="[DIR|MANIFEST]", help="A dataset; or, with --source, a manifest or its repository."),
    ] = None,
    suite: Annotated[
        str | None, Option(metavar="NAME", help="Compute this suite's images, with its build's options; store none.")
    ] = None,
    source: o.Source = None,
    out: Annotated[Path, Option(metavar="F.csv", help="The results; a rerun resumes.")] = Path("results.csv"),
    corruptions: o.Corruptions = None,
    severities: o.Severities = None,
    classes: Annotated[
        Path | None,
        Option(metavar="DIR|F", help="Use only the classes of this packed set or list of class names."),
    ] = None,
    attacks: Annotated[
        str | None, Option(metavar="NAME,…|all", help="Also attack the clean images, as with pgd.linf.eps2.")
    ] = None,
    per_class: Annotated[int | None, Option(metavar="N", help="Use a fixed sample of N images of each class.")] = None,
    metric: Annotated[
        str | None, Option(metavar="accuracy|ap|miou", help="Default: the suite's, or miou where there are masks.")
    ] = None,
    ignore_label: Annotated[
        int | None, Option(metavar="N", help="The mask value that mIoU leaves out. Default: 255.")
    ] = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help="Run a model that adapts under this protocol.")] = None,
    rounds: Annotated[int | None, Option(metavar="N", help="Repeat the protocol's sequence N times.")] = None,
    mask_values: Annotated[
        str | None, Option(metavar="binary|cityscapes|ade20k|F", help="What the masks' values stand for.")
    ] = None,
    prompts: Annotated[Path | None, Option(metavar="F", help="A zero-shot model's templates, one to a line.")] = None,
    name: Annotated[
        str | None, Option(metavar="N", help="The model's name in the results.", rich_help_panel=_MODEL)
    ] = None,
    device: Annotated[
        str | None, Option(metavar="D", help="Like cpu or cuda:1. Default: a GPU, if any.", rich_help_panel=_MODEL)
    ] = None,
    precision: Annotated[
        str | None, Option(metavar="float16|bfloat16", help="Run in half precision.", rich_help_panel=_MODEL)
    ] = None,
    batch_size: Annotated[
        int | None,
        Option(min=1, max=65_536, metavar="N", help="Default: 64 for a classifier.", rich_help_panel=_MODEL),
    ] = None,
    revision: o.Revision = None,
    labels: o.Labels = None,
    annotations: o.Annotations = None,
    label_column: o.LabelColumn = None,
    image_member: o.ImageMember = None,
    masks: o.Masks = None,
    clean: o.Clean = None,
    exif: o.Exif = None,
    edition: o.Edition = None,
    split: o.Split = None,
    resolution: o.Resolution = None,
    recipe: o.Recipe = None,
    plugin: o.Plugin = None,
    noise_matrix: o.NoiseMatrix = None,
    styles: o.Styles = None,
    style_weights: o.StyleWeights = None,
    seed: Annotated[int | None, Option(metavar="N", help="Decides every random draw. Default: 0.")] = None,
    format: o.Format = None,
    limit: o.Limit = None,
    subset: o.Subset = None,
    shard_size: o.ShardSize = None,
    skip_bad: o.SkipBad = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Run a model over every variant, stored or computed, and record its figures and its predictions."""
    from build_c.api.evaluating import run_evaluation

    given = {key: value for key, value in context.params.items() if value not in ((), [], None)}
    given |= {"out": out, "dataset": dataset}
    with redirect_stdout(sys.stderr):  # whatever the model prints
        run_evaluation(**given)
    say(f"Wrote {out}. Next: build-c score {shlex.quote(str(out))}")
