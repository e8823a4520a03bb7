"""Digests of every variant, which guard `data_version` against drift. The goldens say what is right."""

import json

import pytest

from build_c.builders import self_check
from tests.corruptions.answers import KNOWN_ANSWERS, NAMED_RECIPES, add_answers, digests, self_check_answers

ADVICE = "python -m tests.corruptions.answers adds the answers of a new corruption"


@pytest.mark.parametrize("name", NAMED_RECIPES)
def test_a_recipe_gives_its_known_bytes(name):
    assert digests(NAMED_RECIPES[name]) == json.loads(KNOWN_ANSWERS.read_bytes()).get(name), ADVICE


def test_the_self_check_knows_every_variant():
    assert self_check_answers() == self_check.expected_answers(), ADVICE


def test_answers_are_added_and_never_changed(tmp_path):
    path = tmp_path / "answers.json"
    path.write_text('{"old": {"fog/1": "a"}}')
    add_answers({path: {"old": {"fog/1": "a", "rain/1": "b"}, "new": {"fog/1": "c"}}})
    with pytest.raises(SystemExit, match="old fog/1"):
        add_answers({path: {"old": {"fog/1": "z", "hail/1": "d"}}})
    assert json.loads(path.read_text()) == {"old": {"fog/1": "a", "rain/1": "b"}, "new": {"fog/1": "c"}}
