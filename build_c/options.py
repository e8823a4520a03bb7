"""How an option is declared, and the options that several functions share.

An option is a parameter of a function in `api/`, annotated with an `Option`. That one declaration gives the check of
its value, its line in the docstring, and the flag of the function's command.
"""

import functools
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, ParamSpec, TypeVar, get_args

from build_c import checks
from build_c.checks import AnyPath
from build_c.errors import with_keywords
from build_c.variants import Names
from build_c.variants import Severities as SeverityList

Options = Mapping[str, Any]  # the checked options that a caller gave, by keyword
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class ValueType(NamedTuple):
    """`check(flag, value)` returns the value in its standard form. The command line parses it as `parsed_as`."""

    check: Callable[[str, Any], Any]
    parsed_as: Any = str


TEXT = ValueType(checks.text)
PATH = ValueType(checks.path)
PATH_OR_NAME = ValueType(checks.path_text)  # always becomes text
ADDRESS = ValueType(checks.address)
COUNT = ValueType(checks.count, int)
NUMBER = ValueType(functools.partial(checks.integer, least=0), int)
PERCENT = ValueType(functools.partial(checks.count, most=100), int)
SWITCH = ValueType(lambda flag, value: bool(value), bool)
TEXTS = ValueType(lambda flag, value: [checks.text(flag, each) for each in checks.several(value)] or None, list[str])
PATHS = ValueType(
    lambda flag, value: [Path(checks.path_text(flag, each)) for each in checks.several(value)] or None, list[str]
)
ANYTHING = ValueType(lambda flag, value: value)  # the code that uses it checks it

# The headings in a command's help.
GENERAL = "Options"
SOURCE = "Reading the source"
SELECTION = "Using fewer images"
CORRUPTION = "How images are corrupted"
STORAGE = "Storage"
CARD = "The card"
MODEL = "The model"
ADAPTATION = "Test-time adaptation"
SCORING = "What is scored"
EXECUTION = "Running"


@dataclass(frozen=True)
class Option:
    help: str
    type: ValueType = ANYTHING
    metavar: str = ""
    heading: str = GENERAL


def declared_options(function: Callable[..., Any]) -> dict[str, Option]:
    """Return the `Option` of each parameter of a public function."""
    parameters = inspect.signature(function).parameters
    return {name: get_args(parameter.annotation)[1] for name, parameter in parameters.items()}


def checked(declared: Mapping[str, Option], values: Mapping[str, Any]) -> dict[str, Any]:
    """Check each value that is not None."""
    return {
        name: None if value is None else declared[name].type.check(checks.flag(name), value)
        for name, value in values.items()
    }


def given(values: Mapping[str, Any], *without: str) -> dict[str, Any]:
    """Keep the options that the caller set. None and False mean that an option was left out."""
    return {name: v for name, v in values.items() if v is not None and v is not False and name not in without}


def public(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Check a function's arguments at each call, and list them in its docstring."""
    signature, declared = inspect.signature(function), declared_options(function)

    @functools.wraps(function)
    def checking(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        call = signature.bind(*args, **kwargs)
        call.arguments = checked(declared, call.arguments)
        return function(*call.args, **call.kwargs)

    lines = (f"{name}: {with_keywords(option.help)}" for name, option in declared.items())
    section = "\n".join(textwrap.fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines)
    checking.__doc__ = (inspect.getdoc(function) or "").replace("Returns:", f"Args:\n{section}\n\nReturns:", 1)
    return checking


Source = Annotated[
    AnyPath | None,
    Option(
        "The images: a folder, an archive, arrays, shards or hf://datasets/ORG/NAME. "
        "Default: $BUILD_C_SOURCE, then the suite's dataset on the Hub.",
        PATH_OR_NAME,
        "S",
    ),
]
Images = Annotated[
    str | Iterable[str] | None,
    Option("What to corrupt: patterns of image files, or the names of columns or arrays.", TEXTS, "GLOB|NAME,…"),
]
Corruptions = Annotated[
    Names,
    Option(
        "Names, composites (fog+motion_blur, fog:2+motion_blur:4), a family, benchmark, extra or all.", metavar="NAME,…"
    ),
]
Severities = Annotated[SeverityList, Option("Such as 3, 1-5 or 1,3,5.", metavar="LIST")]

Labels = Annotated[
    AnyPath | None,
    Option("A table of file names and classes. For ImageNet, also a list of ids or the devkit.", PATH, "F", SOURCE),
]
Annotations = Annotated[AnyPath | None, Option("The COCO annotation file.", PATH, "F", SOURCE)]
Masks = Annotated[AnyPath | None, Option("Masks named after the images. They are copied.", PATH, "DIR", SOURCE)]
Clean = Annotated[AnyPath | None, Option("The original images, if a release has none.", PATH_OR_NAME, "S", SOURCE)]
Split = Annotated[
    str | None, Option("The split to use, such as train. Default: test; `corrupt` copies all.", TEXT, "NAME", SOURCE)
]
Edition = Annotated[str | None, Option("Which of ImageNetV2's three versions this is.", TEXT, "NAME", SOURCE)]
LabelColumn = Annotated[str | None, Option("The column of classes, if a table has several.", TEXT, "NAME", SOURCE)]
ImageMember = Annotated[
    str | None, Option("The image's column, or its member in a shard, such as left.png.", TEXT, "NAME", SOURCE)
]
Exif = Annotated[
    str | None,
    Option("apply or ignore: whether boxes or masks follow EXIF rotation.", TEXT, "apply|ignore", SOURCE),
]
Range = Annotated[
    str | tuple[float, float] | None,
    Option(
        "The values of black and white in images of over 8 bits, such as 0,4095, or full.",
        ValueType(checks.value_range),
        "LOW,HIGH",
        SOURCE,
    ),
]
Background = Annotated[
    str | tuple[int, int, int] | None,
    Option(
        "The colour under transparent images, or none to drop their alpha. Default: white.",
        ValueType(checks.colour),
        "COLOUR",
        SOURCE,
    ),
]
Revision = Annotated[str | None, Option("The repository's branch, tag or commit.", TEXT, "REV")]

Limit = Annotated[
    int | None, Option("Use this many images: a fair subset, or the start of a stream.", COUNT, "N", SELECTION)
]
Subset = Annotated[
    AnyPath | None,
    Option("A list of the images to use, or robustbench for its 5,000 ImageNet images.", PATH, "F", SELECTION),
]
SkipBad = Annotated[bool, Option("Skip unreadable images and list them.", SWITCH, heading=SELECTION)]

Recipe = Annotated[
    AnyPath | None,
    Option("A published recipe, or a file with your own parameters.", PATH_OR_NAME, "NAME|F.toml", CORRUPTION),
]
Resolution = Annotated[
    int | None, Option("Each size has its own published recipe. Default: 224.", COUNT, "224|299|64", CORRUPTION)
]
KeepSize = Annotated[bool, Option("Keep each image's size, and not the recipe's.", SWITCH, heading=CORRUPTION)]
Seed = Annotated[
    int | None, Option("The seed of all random numbers. Default: 0, and 43 for CCC.", NUMBER, "N", CORRUPTION)
]
Difficulty = Annotated[str | None, Option("Of a CCC stream. Default: medium.", TEXT, "easy|medium|hard", CORRUPTION)]
Speed = Annotated[int | None, Option("The images in each step of a CCC stream. Default: 1000.", COUNT, "N", CORRUPTION)]
Plugin = Annotated[
    AnyPath | Iterable[AnyPath] | None,
    Option("A file with your own corruptions. You may give several.", PATHS, "F.py", CORRUPTION),
]
NoiseMatrix = Annotated[
    AnyPath | None,
    Option("Your copy of MNIST-C's pessimal_noise_matrix. Default: download it when needed.", PATH, "F", CORRUPTION),
]
Styles = Annotated[AnyPath | None, Option("The paintings for the corruption stylize.", PATH, "DIR", CORRUPTION)]
StyleWeights = Annotated[
    AnyPath | None, Option("The folder of vgg_normalised.pth and decoder.pth, for stylize.", PATH, "DIR", CORRUPTION)
]

Format = Annotated[
    str | None,
    Option(
        "jpeg, png, or raw-png for uncompressed PNG. Default: as the suite was published.", TEXT, "jpeg|png", STORAGE
    ),
]
Quality = Annotated[int | None, Option("Of JPEG files, from 1 to 100. Default: 95.", PERCENT, "Q", STORAGE)]
ShardSize = Annotated[int | None, Option("Samples per shard. Default: at most 1,000.", COUNT, "N", STORAGE)]

Workers = Annotated[
    int | None, Option("Processes to use. Default: as many as cores and memory allow.", COUNT, "N", EXECUTION)
]
Scheduler = Annotated[str | None, Option("Run on this Dask cluster.", TEXT, "ADDRESS", EXECUTION)]

Dataset = Annotated[
    AnyPath | None, Option("A dataset's folder, repository or bucket. With --source, also a manifest.", ADDRESS, "DIR")
]
Suite = Annotated[
    str | None, Option("Compute the images of this suite, such as imagenet, and store none.", TEXT, "NAME")
]
Device = Annotated[object, Option("Such as cpu or cuda:1. Default: a GPU, if any.", ANYTHING, "D", MODEL)]
Precision = Annotated[object, Option("float16 or bfloat16, for half precision.", ANYTHING, "P", MODEL)]
Normalize = Annotated[
    str | None,
    Option("Normalise a torch model's input. Default: as its library says, if it does.", TEXT, "imagenet|none", MODEL),
]
InputSize = Annotated[
    int | None, Option("Resize the images to N×N. Default: as the model's library says.", COUNT, "N", MODEL)
]
SkipChecks = Annotated[bool, Option("Go on if the model fails a check, and mark the score.", SWITCH, heading=MODEL)]
Prompts = Annotated[AnyPath | None, Option("A zero-shot model's templates, one per line.", PATH, "F", MODEL)]
Metric = Annotated[
    str | None,
    Option("accuracy, ap or miou. Default: the suite's, or miou if there are masks.", TEXT, "NAME", SCORING),
]
MaskValues = Annotated[
    AnyPath | None,
    Option("binary, cityscapes, ade20k, or a table of mask values and classes.", PATH_OR_NAME, "NAME|F", SCORING),
]
IgnoreLabel = Annotated[int | None, Option("The mask value that mIoU leaves out. Default: 255.", NUMBER, "N", SCORING)]
BatchSize = Annotated[
    int | None, Option("Default: 64 for a classifier, and 200 in a protocol on CIFAR.", COUNT, "N", MODEL)
]
Protocol = Annotated[
    str | None, Option("per-shift, continual, gradual, mixed or correlated.", TEXT, "NAME", ADAPTATION)
]
Rounds = Annotated[int | None, Option("Repeat the protocol's sequence this many times.", COUNT, "N", ADAPTATION)]
Classes = Annotated[
    AnyPath | None, Option("Use only the classes of this packed set or list of names.", PATH, "DIR|F", SCORING)
]
PerClass = Annotated[int | None, Option("Use a fixed sample of this many images per class.", COUNT, "N", SCORING)]
