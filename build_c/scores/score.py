"""The public `Score`: the JSON of `build-c score`, and the same values as a DataFrame."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from build_c.scores import standards
from build_c.scores.intervals import Estimate
from build_c.scores.metrics import STABILITY, Metric, main_metric, metrics_of
from build_c.scores.model_score import INDICATIVE, MEAN_ATTACK, ModelScore, Pairing, Scores
from build_c.scores.own_metric import OWN
from build_c.scores.results_reader import CHECKABLE
from build_c.scores.streams import StreamScores
from build_c.scores.tasks import ATTACKS


class Score(dict[str, Any]):
    """A dict with the keys of `score --json`. With several models, `score["models"]` has each one's by name.

    Example:
        >>> score = build_c.score("resnet.csv")
        >>> mce = score["mce"]
        >>> errors = score.to_pandas().query("metric == 'error'")
        >>> by_severity = errors.groupby("severity")["value"].mean()
    """

    _table: pd.DataFrame

    @classmethod
    def from_models(cls, scores: Scores | StreamScores) -> Self:
        if isinstance(scores, StreamScores):
            models = {name: model.as_json(name) for name, model in scores.models.items()}
            tables = [model.to_pandas(name) for name, model in scores.models.items()]
        else:
            models = {name: _model_json(score) for name, score in scores.items()}
            tables = [_rows(name, score) for name, score in scores.items()]
        first, *others = models.values()
        result = cls({"models": models} if others else first)
        result._table = pd.concat(tables, ignore_index=True)
        return result

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each model, variant (or step of a protocol) and metric.

        The columns are `model`, `corruption`, `severity`, `family`, `counted` (whether the variant is in the means),
        `metric`, `value`, and the interval's `low` and `high`. A protocol adds `step` and `round`.

        Results on streams have a row for each part of a stream, with `model`, `difficulty`, `speed`, `seed`,
        `samples_seen`, `batches`, `metric` and `value`.
        """
        return self._table.copy()


def _rows(name: str, score: ModelScore) -> pd.DataFrame:
    summary = score.summary
    if score.steps:
        places = pd.DataFrame([(step.index, *step.variant, step.index + 1, step.round) for step in score.steps])
        places.columns = pd.Index(["number", "corruption", "severity", "step", "round"])
        rows = places.merge(summary[summary["scope"] == "step"], on="number")
    else:
        rows = summary[summary["scope"] == "variant"].rename(columns={"name": "corruption", "number": "severity"})
    counted = set(score.counted)
    rows = rows.assign(
        model=name,
        family=rows["corruption"].map(score.family),
        counted=[variant in counted for variant in zip(rows["corruption"], rows["severity"], strict=True)],
        metric=rows["key"],
    )
    steps = ["step", "round"] if score.steps else []
    return rows[["model", "corruption", "severity", *steps, "family", "counted", "metric", *Estimate._fields]]


def _model_json(score: ModelScore) -> dict[str, Any]:
    metadata, metric = score.metadata, score.results.main_metric
    used = {each.name for each in score.metrics if score.results.by_variant(each.name)}
    # These keys are there even without a value: accuracy's, and those of the metrics that are reported together.
    always = [
        main_metric(set()),
        metric,
        *(each for each in metrics_of(metric.task) if each.for_sequences == metric.for_sequences),
    ]
    result: dict[str, Any] = {
        "model": metadata.model,
        "dataset": metadata.dataset or None,
        "digest": metadata.digest.removeprefix("sha256:") if metadata.has_digest else None,
        "images": metadata.images or None,
        "edition": metadata.edition or None,
        "benchmark": standards.benchmark_title(score.results) or None,
        "recipe": None if score.results.guessed else metadata.recipe,
        "metric": STABILITY if metric.for_sequences else metric.name,
        **({"unit": metric.unit or None, "higher_is_better": metric.higher_is_better} if metric.task == OWN else {}),
        "samples": score.results.samples,
        "per_class": metadata.per_class or None,
        "precision": metadata.precision or None,
        "mask_values": metadata.mask_values or None,
        "normalize": metadata.normalize or None,
        "input_size": metadata.input_size or None,
        "mode": metadata.mode or None,
        "prompts": metadata.prompts or None,
        "outputs": metadata.outputs or None,
        "protocol": metadata.protocol or None,
        "reference": score.reference and score.reference.metadata.model,
        **{each.option: getattr(score.options, each.option) for each in always if each.option and each.name in used},
        **dict.fromkeys(key for each in always for key in _total_keys(each)),
        **_values_json(score.at("total")),
        "standard": score.is_standard,
        "assumed": score.assumed,
        "checked": [name for name in CHECKABLE if name not in score.assumed],
        "reasons": (["nothing says that this is a published benchmark"] if score.is_own else []) + score.reasons,
        "doubts": score.warnings,
        "notes": score.warnings + score.notes,
        "counted": list(map(str, dict.fromkeys(score.counted))),
        "calibration": _calibration_json(score),
    }
    if score.against_first:
        result["against_first"] = _pairing_json(score.against_first, metric)
    if score.steps:
        result |= _sequence_json(score)
    if attacks := {
        name: _values_json(found) for name, severity in ATTACKS if (found := score.at("variant", name, severity))
    }:
        result.setdefault(MEAN_ATTACK, None)
        result["attacks"] = attacks
    result["families"] = {name: _values_json(score.at("family", name)) for name in score.families}
    result["corruptions"] = {
        name: {
            "group": standards.group_of(score.recipe, name),
            "family": score.family(name),
            **_values_json(score.at("corruption", name)),
            "severities": {str(level): _values_json(found) for level, found in score.numbered("variant", name).items()},
        }
        for name in score.corruptions
    }
    return result


def _total_keys(metric: Metric) -> list[str]:
    keys = metric.keys
    ratios = [prefix + ratio.mean for ratio in keys.ratios for prefix in ("", INDICATIVE)]
    return [key for key in (keys.clean, keys.mean, keys.retained, *ratios) if key]


def _values_json(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    intervals = {key: each.interval for key, each in estimates.items() if each.interval}
    return {key: each.value for key, each in estimates.items()} | {"intervals": intervals}


def _calibration_json(score: ModelScore) -> dict[str, Any] | None:
    if not score.has_calibration:
        return None
    overall = {name: each.as_json() for name, each in score.calibrations.items()}
    corruptions = {name: score.calibration(variants) for name, variants in score.corruptions.items()}
    return {
        "clean": overall.get("clean"),
        "corrupted": overall.get("corrupted"),
        "corruptions": {name: each.as_json() for name, each in corruptions.items() if each},
    }


def _pairing_json(pairing: Pairing, metric: Metric) -> dict[str, Any]:
    def one(difference: Estimate | None) -> dict[str, Any]:
        return {
            "difference": difference and difference.value,
            "interval": difference and difference.interval,
            "could_be_chance": difference and difference.could_be_chance,
        }

    def several(differences: dict[str, Estimate], main_key: str) -> dict[str, Any]:
        return one(differences.get(main_key)) | {key: one(each) for key, each in differences.items() if key != main_key}

    return {
        "model": pairing.first,
        "reason": pairing.reason or None,
        **several(pairing.totals, metric.keys.mean),
        "corruptions": {name: several(each, metric.keys.value) for name, each in pairing.corruptions.items()},
    }


def _sequence_json(score: ModelScore) -> dict[str, Any]:
    metadata, keys = score.metadata, score.metric.keys
    return {
        "sequence_digest": metadata.sequence_digest or None,
        "batch_size": metadata.batch_size,
        "rounds": metadata.rounds,
        "by_round": [
            {"round": number, **_values_json({keys.mean: found[keys.value]})}
            for number, found in score.numbered("round").items()
        ],
        "steps": [
            {**step.variant._asdict(), "round": step.round, **_values_json(score.at("step", "", step.index))}
            for step in score.steps
        ],
    }
