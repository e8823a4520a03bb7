"""The page "Your own benchmark", run as it is written."""

import re
import shlex
import sys
from pathlib import Path

from PIL import Image

import build_c
from tests.hub_standin import StandInHub
from tests.support import call, photo, shard_bytes

PAGE = (Path(__file__).parents[1] / "docs/own-benchmark.md").read_text("utf-8")


def test_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("images").mkdir()
    for number in (1, 2):
        Image.fromarray(photo(60, 80, 9 * number)).save(f"images/leaf-00{number}.jpg")
    with StandInHub() as hub:
        hub.connect(monkeypatch, tmp_path / "home")
        for name, language, text in re.findall(r"(?:`(\S+)`[^`]*:\n\n)?```(\w+)\n(.*?)```", PAGE, re.DOTALL):
            if language == "sh":
                for line in text.replace("\\\n", "").splitlines():
                    call(*shlex.split(line)[1:])
            else:
                named = re.match(r"# (\S+)\n", text)
                Path(named[1] if named else name).write_text(text[named.end() if named else 0 :])
        card = hub.repos["my-lab/leaves-c"].files["README.md"].decode()
    assert shard_bytes("rebuilt") == shard_bytes("leaves-c")
    assert build_c.load("rebuilt", "rain", 5).classes == ["blighted", "healthy"]
    assert all(words in card for words in ("# Leaves-C", "0.02, 0.04", "20, 50", "author = {My Lab}", "in the field"))
    assert "ImageNet-C" not in card
    assert Image.open("look.png").width > 5 * 224
    table = Path("table.md").read_text()
    assert all(words in table.lower() for words in ("redder", "brighter", "rain"))
