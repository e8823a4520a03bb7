"""The rows that people add under a table, such as `Average`, which are no model and no corruption."""

import re
from collections.abc import Collection

from build_c.scores.inputs.sheets import plain

_STATISTICS = {
    *("average", "averages", "avg", "mean", "means", "median", "geomean", "total", "subtotal", "sum", "overall"),
    *("std", "stdev", "stddev", "sd", "deviation", "variance", "min", "minimum", "max", "maximum", "count"),
    *("mittelwert", "durchschnitt", "gesamt", "summe", "moyenne", "promedio", "media", "média", "平均", "合计"),
}
_FILLERS = {
    *("all", "the", "of", "over", "across", "and", "grand", "weighted", "standard", "dev", "geometric", "top"),
    *("model", "models", "baseline", "baselines", "row", "value", "score", "acc", "accuracy", "error", "n"),
}
_OF_SOMETHING = re.compile(r"(average|avg|mean|median|total)\.?\s*(\(|:|(of|over|across|for)\s)", re.IGNORECASE)


def is_summary(name: str, groups: Collection[str] = ()) -> bool:
    """`Avg.`, `Mean of 5 models` and `standard average` are, given the group `standard`; `Mean Teacher` is not."""
    words = set(plain(name).split("_"))
    rest = {word for word in words - _STATISTICS - _FILLERS if not word.isdecimal() and word not in groups}
    return bool(_OF_SOMETHING.match(name) or (words & _STATISTICS and not rest) or plain(name) == "all_models")


def may_be_summary(name: str) -> bool:
    return bool({"average", "avg", "mean", "median", "total"} & set(plain(name).split("_")))
