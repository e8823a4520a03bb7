"""The functions that evaluate, score and compare models."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from build_c import options
from build_c.checks import AnyPath
from build_c.files import temporary_folder
from build_c.options import (
    ADAPTATION,
    ANYTHING,
    COUNT,
    MODEL,
    NUMBER,
    PATH,
    PATHS,
    SCORING,
    SWITCH,
    TEXT,
    TEXTS,
    Option,
    given,
    public,
)
from build_c.variants import Names

if TYPE_CHECKING:  # these import pandas
    from build_c.scores.comparison import Comparison
    from build_c.scores.score import Score

_OUTPUT = "Tables and plots"
_OWN_RESULTS = "Results of your own code"
_COLUMNS = "Reading the tables"

Texts = str | Iterable[str] | None
Table = Annotated[AnyPath | None, Option("Write a table for a paper: .tex, .md or .csv.", PATH, "F", _OUTPUT)]
Plot = Annotated[AnyPath | None, Option("Draw a plot for a paper: .png, .pdf or .svg.", PATH, "F", _OUTPUT)]
Caption = Annotated[str | None, Option("The table's caption, as plain text.", TEXT, "TEXT", _OUTPUT)]
Label = Annotated[str | None, Option("The LaTeX table's label, such as tab:results.", TEXT, "NAME", _OUTPUT)]
Rename = Annotated[Texts, Option("Another name for a model. You may give several.", TEXTS, "OLD=NEW", _OUTPUT)]


@public
def evaluate(
    model: Annotated[
        object,
        Option(
            "A torch.nn.Module of floats N×C×H×W from 0 to 1, or a function of uint8 N×H×W×C; "
            "file.py:name for either; or the name, Hub id or folder of a timm or transformers model."
        ),
    ],
    dataset: options.Dataset = None,
    *,
    out: Annotated[AnyPath | None, Option("The results file. A rerun resumes. Default: keep nothing.", PATH)] = None,
    suite: options.Suite = None,
    source: options.Source = None,
    corruptions: options.Corruptions = None,
    severities: options.Severities = None,
    name: Annotated[str | None, Option("The model's name in the results.", TEXT, "N", MODEL)] = None,
    device: options.Device = None,
    precision: options.Precision = None,
    normalize: options.Normalize = None,
    input_size: options.InputSize = None,
    skip_checks: options.SkipChecks = False,
    batch_size: options.BatchSize = None,
    prompts: options.Prompts = None,
    protocol: options.Protocol = None,
    rounds: options.Rounds = None,
    mode: Annotated[
        str | None, Option("A module's mode: train gives batch-norm adaptation.", TEXT, "eval|train", ADAPTATION)
    ] = None,
    classes: options.Classes = None,
    per_class: options.PerClass = None,
    attacks: Annotated[
        Names, Option("Also attack the clean images, such as with pgd.linf.eps2.", ANYTHING, "NAME,…|all", SCORING)
    ] = None,
    metric: options.Metric = None,
    mask_values: options.MaskValues = None,
    ignore_label: options.IgnoreLabel = None,
    labels: options.Labels = None,
    annotations: options.Annotations = None,
    masks: options.Masks = None,
    clean: options.Clean = None,
    split: options.Split = None,
    edition: options.Edition = None,
    label_column: options.LabelColumn = None,
    image_member: options.ImageMember = None,
    exif: options.Exif = None,
    range: options.Range = None,
    background: options.Background = None,
    revision: options.Revision = None,
    limit: options.Limit = None,
    subset: options.Subset = None,
    skip_bad: options.SkipBad = False,
    recipe: options.Recipe = None,
    resolution: options.Resolution = None,
    keep_size: options.KeepSize = False,
    difficulty: options.Difficulty = None,
    speed: options.Speed = None,
    seed: options.Seed = None,
    plugin: options.Plugin = None,
    noise_matrix: options.NoiseMatrix = None,
    styles: options.Styles = None,
    style_weights: options.StyleWeights = None,
    format: options.Format = None,
    shard_size: options.ShardSize = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> "Score":
    """Run a model on every variant of a dataset, stored or computed, and score it.

    Give either `dataset` or `suite`. A module stays on its device, and gets its mode back afterwards.

    Returns:
        The score: a mapping with the keys of `score --json`, and `to_pandas()`.

    Example:
        >>> score = build_c.evaluate(model, suite="imagenet", source="val", corruptions="fog", limit=1000)
        >>> error = score["mean_error"]
    """
    chosen = given(locals(), "model", "out")
    from build_c.evaluation import loop

    with temporary_folder() as folder:
        results = Path(out or folder / "results.csv")
        loop.evaluate(model, results, chosen)
        return score(results)


@public
def score(
    files: Annotated[AnyPath | Iterable[AnyPath], Option("Results from `evaluate`, or your own tables.", PATHS)],
    *,
    report: Annotated[AnyPath | None, Option("Write one HTML page with everything.", PATH, "F.html", _OUTPUT)] = None,
    table: Table = None,
    plot: Plot = None,
    caption: Caption = None,
    label: Label = None,
    rename: Rename = None,
    picture: Annotated[
        AnyPath | None, Option("Your own picture for the report, such as a dataset's preview.jpg.", PATH, "F", _OUTPUT)
    ] = None,
    intervals: Annotated[bool, Option("Show each value's 95% interval.", SWITCH, heading=_OUTPUT)] = False,
    raw: Annotated[bool, Option("Show errors in place of CE.", SWITCH, heading=_OUTPUT)] = False,
    reference: Annotated[
        AnyPath | None, Option("The results that CE divides by. ImageNet-C has AlexNet's.", PATH, "F.csv", SCORING)
    ] = None,
    difficulty: Annotated[int | None, Option("ImageNet-P's difficulty. Default: 1.", COUNT, "1|2|3", SCORING)] = None,
    pm_k: Annotated[int | None, Option("The k of pm-k accuracy, for video. Default: 10.", NUMBER, "K", SCORING)] = None,
    metric: Annotated[
        str | None, Option("The column of your own metric, such as CER or AUROC.", TEXT, "COLUMN", _OWN_RESULTS)
    ] = None,
    lower_is_better: Annotated[bool, Option("The direction of --metric.", SWITCH, heading=_OWN_RESULTS)] = False,
    higher_is_better: Annotated[
        bool, Option("The default. Say so if the metric rises under corruption.", SWITCH, heading=_OWN_RESULTS)
    ] = False,
    dataset: Annotated[
        AnyPath | None, Option("The dataset that was used. Predictions need its labels.", PATH, "DIR", _OWN_RESULTS)
    ] = None,
    recipe: Annotated[
        str | None, Option("Your table's benchmark: imagenet for ImageNet-C, cifar, …", TEXT, "NAME", _OWN_RESULTS)
    ] = None,
    predictions: Annotated[
        str | None, Option("What predictions are, if class names are numbers.", TEXT, "names|indices", _OWN_RESULTS)
    ] = None,
) -> "Score":
    """Compute a model's scores, such as mCE or mPC, or compare several models with the first.

    Returns:
        The score: a mapping with the keys of `score --json`, and `to_pandas()`.

    Example:
        >>> table = build_c.score("resnet.csv").to_pandas()
    """
    chosen = given(locals(), "files")
    from build_c.scores.score import Score
    from build_c.scores.scoring import score_files

    return Score.from_models(score_files(cast(list[Path], files), chosen))


@public
def compare(
    files: Annotated[
        AnyPath | Iterable[AnyPath], Option("Tables with a row per model, or results from `evaluate`.", PATHS)
    ],
    *,
    clean: Annotated[Texts, Option("The column of clean accuracy: one, or one per --shifted.", TEXTS, "COL")] = None,
    shifted: Annotated[Texts, Option("The column of shifted accuracy. You may give several.", TEXTS, "COL")] = None,
    baseline: Annotated[Texts, Option("The models to fit the line to. Default: all.", TEXTS, "COL=VALUE")] = None,
    against: Annotated[str | None, Option("Also give the relative robustness over this model.", TEXT, "MODEL")] = None,
    seed: Annotated[int | None, Option("The seed of the bootstrap. Default: 0.", NUMBER, "N")] = None,
    table: Table = None,
    plot: Plot = None,
    caption: Caption = None,
    label: Label = None,
    rename: Rename = None,
    xlabel: Annotated[Texts, Option("The plot's x label: one, or one per --shifted.", TEXTS, "TEXT", _OUTPUT)] = None,
    ylabel: Annotated[Texts, Option("The plot's y label: one, or one per --shifted.", TEXTS, "TEXT", _OUTPUT)] = None,
    out: Annotated[AnyPath | None, Option("Save the joined table to a new file.", PATH, "F.csv", _OUTPUT)] = None,
    errors: Annotated[Texts, Option("A column that holds errors.", TEXTS, "COL", _COLUMNS)] = None,
    accuracies: Annotated[Texts, Option("A column that holds accuracies.", TEXTS, "COL", _COLUMNS)] = None,
    keep: Annotated[Texts, Option("A row that is a model, though its name is mean.", TEXTS, "MODEL", _COLUMNS)] = None,
) -> "Comparison":
    """Compute each model's effective robustness: its shifted accuracy above the trend of the baseline models.

    Returns:
        A mapping with the keys of `compare --json`, and `to_pandas()`.

    Example:
        >>> result = build_c.compare("testbed-top1.csv", clean="val", shifted="imagenet-r", baseline="kind=standard")
    """
    chosen = given(locals(), "files")
    from build_c.scores.comparison import compare_files

    return compare_files(cast(list[Path], files), chosen)
