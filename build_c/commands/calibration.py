"""The command that fits a recipe's severities to a dataset."""

from typing import Any

import typer

from build_c.api import calibration as api
from build_c.commands.common import Json, command, print_json, running_users_code

app = typer.Typer()


@command(
    app,
    "calibrate",
    api.calibrate,
    "Inspect",
    "build-c calibrate --source images --ssim 0.9,0.8,0.7,0.6,0.5 --out mine.toml",
    "build-c calibrate --source images --model resnet18 --retain 0.9,0.8,0.6,0.4,0.2 --out mine.toml --plot curves.png",
    help="Fit the severities to your images, by SSIM or by a model's score, and write them as a recipe file.",
)
def calibrate(*, as_json: Json = False, **options: Any) -> None:
    with running_users_code():
        result = api.calibrate(**options)
    if as_json:
        print_json(result)
        return
    typer.echo(f"Each level with its {result['measure']}. A ! marks a target that was not met.")
    width = max(map(len, result["corruptions"]))
    for name, rows in result["corruptions"].items():
        cells = (
            f"{row['level']:>7g}: {row['value']:.2f} ±{row['margin']:.2f}{' ' if row['met'] else '!'}" for row in rows
        )
        typer.echo(f"{name:{width}}{''.join(cells)}".rstrip())
