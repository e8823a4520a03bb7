"""What `score` says and draws of several models: the terminal, the plots and the report."""

import io
import re
from base64 import b64decode
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image

import build_c
from build_c.scores.charts import sequence_charts, severity_charts
from build_c.scores.examples import ARCHIVE
from build_c.scores.metadata import RunMetadata
from build_c.scores.results import Results, write_results
from build_c.scores.scoring import score_files
from build_c.variants import Variant
from tests.evaluation.painted import MODEL, paint
from tests.scores.recorded import (
    BUILD,
    SEQUENCE,
    benchmark,
    logits_for,
    predicted,
    printed,
    record,
    score_json,
    steps,
)
from tests.support import run

LABELS = np.arange(200) % 10
WARNING = "The classes seem to be numbered otherwise."
HOSTILE = r"<script>alert(1)</script>/\"&$\frac$ {{ 7*7 }}"


def wrong_on(samples):
    predictions = LABELS.copy()
    predictions[samples] = (predictions[samples] + 1) % 10
    return logits_for(predictions)


def model(name, wrong, file=None, **metadata):
    logits = {"clean/0": wrong_on([]), "fog/1": wrong_on(wrong), "fog/2": wrong_on(wrong)}
    return predicted(f"{file or name}.csv", logits, LABELS, model=name, **metadata)


def report(*files):
    run("score", *files, "--report", "out/report.html")
    return BeautifulSoup(Path("out/report.html").read_text("utf-8"), "html.parser")


def section(page, heading):
    return page.find("h2", string=heading).parent


def rows(part):
    return [
        [" ".join(cell.get_text(" ").strip("●■▲ ").split()) for cell in row.find_all(["th", "td"])]
        for row in part.find_all("tr")
    ]


def parts(page):
    return [heading.text for heading in page.find_all("h2")]


@pytest.fixture
def three():
    """The first is wrong on 40 images, `alike` on 39 others, and `better` on 20 of the first's."""
    return [model("first", slice(40)), model("alike", slice(40, 79)), model("better", slice(0, 200, 10))]


def test_the_terminal_and_the_report_say_what_could_be_chance(three):
    page = report(*three)
    for said in (printed(*three), page.header.text):
        assert "The difference between alike and first could be chance." in said
        assert "better is better than first, beyond chance." in said
        assert "Its mean error is 10.00 points lower (95% CI " in said
    assert re.fullmatch(r"better has the lowest indicative mean CE, [\d.]+", page.h1.text)
    assert report(*three[:2]).h1.text.endswith("but its lead could be chance")
    fog = rows(section(page, "Is the difference real?"))[-1]
    assert (fog[0], fog[1][:6], fog[2][:5]) == ("fog", "≈ −0.5", "−10.0")


def test_results_on_other_pixels_are_neither_paired_nor_ranked(three):
    other = model("other", [], digest="sha256:cd34")
    page = report(three[0], other)
    assert "not ranked" in page.h1.text
    assert "Is the difference real?" not in parts(page)
    assert all("measured on other pixels" in said for said in (page.header.text, printed(three[0], other)))
    assert all(digest in section(page, "What was measured").text for digest in ("sha256:ab12", "sha256:cd34"))


def test_calibration_is_shown(three):
    page, found = report(three[2]), score_json(three[2])["calibration"]["corrupted"]
    values = [f"{found['ece']:.2f}", f"{found['nll']:.3f}", f"{found['brier']:.3f}"]
    assert ["corrupted", *values] in rows(section(page, "Calibration"))
    assert ["corrupted", *values] in [line.split() for line in printed(three[2]).splitlines()]
    assert "confidence" in section(page, "Calibration").svg.text


def test_the_classes_that_lose_most_and_what_they_are_taken_for():
    predictions = {"clean/0": [0, 0, 1, 1, 0, 0], "fog/1": [0, 1, 5, 5, 0, 0], "snow/1": [0, 0, 5, 2, 0, 0]}
    classes = ("<b>cat", *(f"class{index}" for index in range(1, 10)))
    build_c.evaluate(MODEL, paint("set", [0, 0, 1, 1, 2, 2], predictions, classes=classes), out="r.csv")
    assert rows(section(report("r.csv"), "The classes that lose most"))[1:] == [
        ["class1", "2", "0", "100", "class5 75% class2 25%"],
        ["<b>cat", "2", "0", "25", "class1 25%"],
    ]


def test_the_page_needs_nothing_else_and_names_stay_text(three):
    hostile = model(HOSTILE, [], file="hostile")
    page = report(three[0], hostile)
    assert page.h1.text.startswith(HOSTILE)
    assert section(page, "Scores").find_all(class_="name")[-1].text == HOSTILE
    assert not page.find_all(["script", "link", "a"])
    assert not re.search(r"src=.(?!data:)|href=.(?!#)|url\((?!#)|@import", str(page))
    run("score", three[0], hostile, "--plot", "p.svg")
    assert r"$\frac$" in Path("p.svg").read_text()


def test_a_warning_goes_wherever_the_value_goes():
    files = [record("a.csv", benchmark(0.4), model="a"), record("b.csv", benchmark(0.5), model="b", warnings=[WARNING])]
    assert printed("b.csv").rstrip().endswith(WARNING)
    assert "b !" in printed(*files, "--table", "t.md", "--plot", "p.svg")
    for suffix in ("tex", "csv"):
        run("score", *files, "--table", f"t.{suffix}")
    assert all(WARNING in Path(name).read_text("utf-8") for name in ("t.md", "t.tex", "t.csv", "p.svg"))
    assert "{b}$^{!}$" in Path("t.tex").read_text("utf-8")
    page = report(*files)
    assert page.h1.text.endswith("may be wrong")
    assert f"b: {WARNING}" in page.header.text


def test_compare_marks_a_warning_too():
    record("a.csv", benchmark(0.4, 0.7), model="a")
    record("b.csv", benchmark(0.5, 0.8), model="b", warnings=[WARNING])
    args = ("compare", "a.csv", "b.csv", "--clean", "clean", "--shifted", "inc")
    said = run(*args, "--table", "t.md", "--plot", "p.svg").out
    assert all(WARNING in text for text in (said, Path("t.md").read_text(), Path("p.svg").read_text()))
    assert "b *!" in said
    assert run(*args, "--json").json["doubts"] == {"b": [WARNING]}


@pytest.mark.parametrize(
    ("values", "metric", "metadata", "answer", "charts"),
    [
        (
            benchmark(),
            "ap",
            {"suite": "coco", "recipe": "imagecorruptions"},
            "mPC of net is 40.0",
            ["Against severity"],
        ),
        ({"fog/3": 0.25}, "miou", {"suite": "folder"}, "mPC of net is 25.0", ["By corruption"]),
        ({"clean/0": 0.3}, "accuracy", {"suite": "imagenet-r", "recipe": "packed"}, "accuracy of net is 30.0", []),
        (
            {"tilt/1": 0.1},
            "flip_probability",
            {"suite": "imagenet-p", "recipe": "imagenet-p"},
            "flip probability of net is 10.0",
            ["By corruption"],
        ),
    ],
)
def test_other_results_get_the_parts_that_apply(values, metric, metadata, answer, charts):
    page = report(record("r.csv", values, metric, **metadata))
    pictures = ["The corruptions"] if "fog/3" in values else []
    assert (page.h1.text, parts(page)) == (f"The {answer}", [*pictures, "Scores", *charts, "What was measured"])


def drawn_sequence(file):
    """Return the heights of the first curve's stairs, and the labels under them."""
    (chart,) = sequence_charts(score_files([Path(file)], {}))
    return [y.value for _, y in chart.curves[0].points[::2]], list(chart.x.ticks.values())


def test_a_collapse_shows_inside_its_step():
    fog, snow = steps(["fog/5", "snow/5"])
    predicted("tent.csv", {fog: wrong_on([]), snow: wrong_on(slice(120, 200))}, LABELS, **SEQUENCE)
    values, ticks = drawn_sequence("tent.csv")
    assert (values, ticks) == (pytest.approx([0] * 8 + [100] * 2), ["fog", "snow"])
    assert "Along the sequence" in parts(report("tent.csv"))
    run("score", "tent.csv", "--plot", "p.svg")
    assert "continual, severity 5, batches of 4" in Path("p.svg").read_text()


def test_shuffled_steps_are_drawn_by_the_samples_seen():
    fog, snow = steps(["fog/5", "snow/5"])
    batches = dict.fromkeys((fog, snow), np.arange(200) // 2)
    predicted("m.csv", {fog: wrong_on([]), snow: wrong_on(slice(200))}, LABELS, batches=batches, **SEQUENCE)
    values, ticks = drawn_sequence("m.csv")
    assert (values, ticks[-1]) == (pytest.approx([50] * 10), "400")


def test_the_plot_has_curves_or_for_one_severity_bars():
    values = {f"{name}/{severity}": 0.5 for name in ("fog", "spatter") for severity in (1, 2)}
    build_c.score(record("r.csv", values), plot="plots/errors.svg")
    assert all(word in Path("plots/errors.svg").read_text("utf-8") for word in ("weather", "spatter", "severity", "†"))
    files = [record(f"{name}.csv", {"fog/3": 0.4}, model=name) for name in ("_first", "second")]
    build_c.score(files, plot="bars.svg")
    assert Path("bars.svg").read_text("utf-8").count("_first") == 1
    build_c.score(files, plot="bars.png")
    assert Image.open("bars.png").width > 600


@pytest.mark.parametrize(("count", "last_tick"), [(3, "3"), (7, "7"), (99, "80")])
def test_a_chart_has_the_recipes_severities(count, last_tick):
    values = {Variant("fog", level): {"accuracy": 0.5} for level in range(1, count + 1)}
    write_results(Path("r.csv"), Results(RunMetadata(**BUILD, altered=True), values))
    (chart,) = severity_charts(score_files([Path("r.csv")], {}))
    assert (chart.curves[0].points[-1][0], list(chart.x.ticks.values())[-1]) == (count, last_tick)
    assert count < chart.x.high < count * 1.1


def test_the_report_shows_the_corruptions_on_no_image_of_the_users_unless_asked():
    def pixels(image):
        return np.asarray(Image.open(io.BytesIO(b64decode(image["src"].partition(",")[2]))).convert("RGB"), float)

    file = record("r.csv", {"clean/0": 0.9, "contrast/5": 0.5, "rain/1": 0.5}, suite="folder", plugins=("rain",))
    clean, contrast = section(report(file), "The corruptions").find_all("img")
    assert (contrast.parent.text.strip(), "severity is 5" in contrast.parent.parent.parent.text) == ("contrast", True)
    assert np.abs(pixels(contrast) - build_c.corrupt(pixels(clean).astype(np.uint8), "contrast", 5)).mean() < 3

    Image.new("RGB", (9, 7), "white").save("own.png")
    (own,) = report(file, "--picture", "own.png").find_all("img")
    assert pixels(own).shape == (7, 9, 3)


@pytest.mark.parametrize("recipe", ["imagenet", "cifar", "mnist", "imagecorruptions", "cifar-c-bar"])
def test_every_corruption_of_a_benchmark_has_its_picture(recipe):
    drawn = {tuple(name.split("/")[:2]) for name in ZipFile(ARCHIVE).namelist()}
    assert drawn >= {
        (recipe, each.name) for each in build_c.get_recipe(recipe).corruptions if each.group == "benchmark"
    }
