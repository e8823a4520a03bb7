"""PNG is compressed by default, and what was stored without compression goes on that way."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import build_c
from tests.support import run, shard_bytes, write_photos
from tests.test_stored_release import CASES, STORED


def test_png_is_compressed_and_its_size_is_foreseen():
    options = {"source": write_photos("source", 2, (200, 300)), "corruptions": "gaussian_noise,fog", "severities": 2}
    small, raw = (build_c.build("folder", out=name, format=name, workers=1, **options) for name in ("png", "raw-png"))
    info = {folder: run("info", folder, "--json").json for folder in (small, raw)}
    assert (info[small]["format_version"], info[raw]["format_version"]) == (4, 1)
    assert info[small]["bytes"] < 0.7 * info[raw]["bytes"]
    assert "--format raw-png" in (raw / "README.md").read_text("utf-8")
    computed = build_c.generate("folder", "fog", 2, source=options["source"], format="png")
    for samples in (build_c.load(small, "fog", 2), computed):
        assert np.array_equal(samples[1][1], build_c.load(raw, "fog", 2)[1][1])

    flags = ["--source", "source", "--corruptions", "gaussian_noise,fog", "--severities", 2, "--workers", 1]
    foreseen = run("folder", *flags, "--format", "png", "--out", "again").err.split("about ")[1].split("kB")[0]
    assert float(foreseen) * 1000 == pytest.approx(info[small]["bytes"], rel=0.25)
    assert "compressed" in run("folder", *flags, "--format", "raw-png", "--out", small, status=2).err


def test_an_uncompressed_folder_of_an_earlier_release_is_repaired_and_extended_as_it_is():
    source, manifest = STORED / "release-0.3.0/sources/sizes", STORED / "release-0.3.0/manifests/sizes-png.json"
    folder = build_c.reproduce(manifest, source=source, out="old", workers=1)
    before = shard_bytes(folder)
    (folder / "data/contrast/3/00000.tar").unlink()
    options = {"source": source, "corruptions": "gaussian_noise,contrast,fog", "severities": 3, "workers": 1}
    build_c.build("folder", out=folder, format="png", **options)
    assert before.items() < shard_bytes(folder).items()
    assert shard_bytes(folder) == shard_bytes(build_c.build("folder", out="new", format="raw-png", **options))
    assert json.loads((folder / "manifest.json").read_bytes())["format_version"] == 1


def test_results_of_an_earlier_release_grow_without_compression(tmp_path, monkeypatch):
    monkeypatch.chdir(STORED)
    stored = "release-0.3.0/results/logits"
    out = Path(shutil.copy(f"{stored}.csv", tmp_path))
    shutil.copytree(f"{stored}.predictions", out.with_suffix(".predictions"))
    flags = CASES["evaluations"][f"{stored}.json"].replace("raw-png", "png").split()
    for severities in ("2,3,5", "1,2,3,5"):
        run("eval", *flags, "--severities", severities, "--out", out, "--workers", 1)
    assert len(run("score", out, "--json").json["counted"]) == 8
