"""The `eval` command."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from build_c.commands.options import COMMON, Option, shared, with_options
from build_c.commands.printing import example, running_users_code
from build_c.console import log
from build_c.suites.catalogue import SUITES

app = typer.Typer()

_MODEL = "The model"
_SCORING = "What is scored"
_ADAPTING = "Test-time adaptation"

_OWN = {
    "suite": Option(COMMON, "NAME", "Compute this suite's images, such as imagenet or cifar10, and store none."),
    "name": Option(_MODEL, "N", "Its name in the results. Default: M."),
    "device": Option(_MODEL, "D", "Like cpu or cuda:1. Default: a GPU, if any."),
    "precision": Option(_MODEL, "P", "float16 or bfloat16, to run in half precision."),
    "batch_size": Option(_MODEL, "N", "Default: 64 for a classifier; 200 in a protocol on CIFAR.", int),
    "prompts": Option(_MODEL, "F", "A zero-shot model's templates, one to a line."),
    "protocol": Option(_ADAPTING, "NAME", "per-shift, continual, gradual, mixed or correlated."),
    "rounds": Option(_ADAPTING, "N", "Repeat the protocol's sequence N times.", int),
    "classes": Option(_SCORING, "DIR|F", "Use only the classes of this packed set or list of class names."),
    "per_class": Option(_SCORING, "N", "Use a fixed sample of N images of each class.", int),
    "attacks": Option(_SCORING, "NAME,…|all", "Also attack the clean images, as with pgd.linf.eps2."),
    "metric": Option(_SCORING, "NAME", "accuracy, ap or miou. Default: the suite's, or miou where there are masks."),
    "mask_values": Option(
        _SCORING, "NAME|F", "What masks hold: binary, cityscapes, ade20k, or a table of value and class."
    ),
    "ignore_label": Option(_SCORING, "N", "The mask value that mIoU leaves out. Default: 255.", int),
}
_OF_A_STORED_BUILD = {"out", "manifest_only", "title", "license", "author", "description"}
_OF_THE_IMAGES = {option for suite in SUITES.values() for option in suite.options} - _OF_A_STORED_BUILD


@app.command(
    "eval",
    rich_help_panel="Score models",
    epilog=example(
        "build-c eval --suite imagenet --source val --model microsoft/resnet-50 --out a.csv",
        "build-c eval imagenet-c --model tent.py:model --protocol continual --out b.csv",
    ),
)
@with_options(_OWN | shared(*_OF_THE_IMAGES, "revision"))
def evaluate(
    model: Annotated[
        str,
        typer.Option(
            metavar="M",
            help="A timm or transformers model's name, Hub id or folder; or file.py:name, of a torch.nn.Module (float "
            "N×C×H×W in 0 to 1) or of a function (uint8 N×H×W×C).",
        ),
    ],
    dataset: Annotated[
        str | None,
        typer.Argument(metavar="[DIR|MANIFEST]", help="A dataset; or, with --source, a manifest or its repository."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="F.csv", help="The results; a rerun resumes.")] = Path("results.csv"),
    **options: Any,
) -> None:
    """Run a model over every variant, stored or computed, and record its figures and its predictions."""
    from build_c.api.evaluating import run_evaluation

    with running_users_code():
        run_evaluation(model=model, dataset=dataset, out=out, **options)
    log.info(f"Wrote {out}. Next: build-c score {shlex.quote(str(out))}")
