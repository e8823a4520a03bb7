"""`build_c.evaluate`, and the `eval` command's way from its options to a run."""

import tempfile
from pathlib import Path
from typing import Any

from build_c import checks
from build_c.api.opening import ImageRequest, given_options
from build_c.evaluation import loop
from build_c.evaluation.resume.claim import claimed, earlier_results
from build_c.evaluation.spec import OPTIONS, EvalSpec
from build_c.scores.loading import score_file


def evaluate(
    model: object, dataset: checks.AnyPath | None = None, *, out: checks.AnyPath | None = None, **options: Any
) -> dict[str, Any]:
    """Run a model as `build-c eval` does, with its options as arguments, and return what `score --json` prints.

    `model` is a `torch.nn.Module`, a function of a uint8 batch, or anything that `--model` takes. The images are
    those of `dataset` (a folder, or with `source=` a manifest), or else of `suite=`. Nothing is kept without `out`.
    """
    with tempfile.TemporaryDirectory(prefix="build-c-") as folder:
        results = checks.path("out", out) or Path(folder, "results.csv")
        run_evaluation(model, dataset, results, **options)
        return score_file(results).as_json()


def run_evaluation(model: object, dataset: checks.AnyPath | None, out: Path, **options: Any) -> None:
    own, others = given_options(options, OPTIONS)
    spec, request = EvalSpec.checked(model, out, own), ImageRequest.checked(dataset, others)
    with claimed(out) as store:
        listed = earlier_results(out)
        with request.opened(store.work) as images:
            loop.evaluate(spec, request.protocol, images, listed)
