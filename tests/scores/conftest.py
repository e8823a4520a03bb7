import json
import sys

import pytest
import typer
from typer.testing import CliRunner

from build_c.commands import evaluation, scoring


class Cli:
    """The three commands, run in this process. An error reaches the test as its exception."""

    def __call__(self, *args):
        app = typer.Typer()
        app.add_typer(evaluation.app)
        app.add_typer(scoring.app)
        result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *args):
        return json.loads(self(*args, "--json"))


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Cli()
