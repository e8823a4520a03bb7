"""The table of `compare`: each model's effective robustness."""

from typing import Any

from build_c.scores.figures.estimates import Estimate
from build_c.scores.output.tables.grid import Column, Grid
from build_c.scores.output.wording import comparison_marks


def robustness_grid(report: dict[str, Any]) -> Grid:
    """`report` is what `compare --json` prints. The rows are ranked by the first shift's effective robustness."""
    held = {name: model for shift in reversed(report["shifts"].values()) for name, model in shift["models"].items()}
    names = sorted(held, key=lambda name: -(report["models"].get(name, {}).get("effective_robustness") or 0))
    headings = {"clean": "clean", "shifted": "shifted", "effective_robustness": "effective"}
    caption = "Accuracy in percent, and effective robustness in points above the baseline's trend."
    if report["against"]:
        headings["relative_robustness"] = "relative"
        caption += f" Relative robustness is against {report['against']}."
    columns, footnotes = [], ["* In the baseline."]
    for name, shift in report["shifts"].items():
        for key, heading in headings.items():
            figures = (shift["models"].get(model, {}).get(key) for model in names)
            values = [None if figure is None else Estimate(figure, None) for figure in figures]
            is_gain = key.endswith("robustness")
            columns.append(Column(heading, values, True, name, name=f"{name}/{heading}", digits=2, signed=is_gain))
        footnotes.append(
            f"{shift['clean']} to {name}: slope {shift['slope']:.4f}, intercept {shift['intercept']:.4f}, "
            f"from {shift['baseline_models']} baseline models."
        )
        footnotes += shift["notes"]
    return Grid(
        names,
        columns,
        caption,
        marks=[comparison_marks(name, held[name], report["doubts"]) for name in names],
        contests=[list(range(len(names)))],
        footnotes=footnotes + report["table_notes"],
        facts=[
            {"baseline": "yes" if held[name]["baseline"] else "no", "doubts": " ".join(report["doubts"].get(name, []))}
            for name in names
        ],
    )
