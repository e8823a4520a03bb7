"""What `score` says and draws of several models: the terminal, the plots and the report."""

import re
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

from build_c.scores.loading import Reading, score_files
from build_c.scores.output.charts.of_scores import sequence_panels
from tests.scores.recorded import SEQUENCE, answering, benchmark, predicted, record, steps

LABELS = np.arange(200) % 10
DOUBT = "The classes seem to be numbered otherwise."
HOSTILE = r"<script>alert(1)</script>/\"&$\frac$ {{ 7*7 }}"


def wrong_on(samples):
    answers = LABELS.copy()
    answers[samples] = (answers[samples] + 1) % 10
    return answering(answers)


def model(name, wrong, file=None, **origin):
    logits = {"clean/0": wrong_on([]), "fog/1": wrong_on(wrong), "fog/2": wrong_on(wrong)}
    return predicted(f"{file or name}.csv", logits, LABELS, model=name, **origin)


def report(cli, *files):
    cli("score", *files, "--report", "out/report.html")
    return BeautifulSoup(Path("out/report.html").read_text("utf-8"), "html.parser")


def section(page, heading):
    return page.find("h2", string=heading).parent


def rows(part):
    return [[" ".join(cell.text.split()) for cell in row.find_all(["th", "td"])] for row in part.find_all("tr")]


def parts(page):
    return [heading.text for heading in page.find_all("h2")]


@pytest.fixture
def three(cli):
    """The first is wrong on 40 images, `alike` on 39 others, and `better` on 20 of the first's."""
    return [model("first", slice(40)), model("alike", slice(40, 79)), model("better", slice(0, 200, 10))]


def test_the_terminal_and_the_report_say_what_could_be_chance(cli, three):
    page = report(cli, *three)
    for said in (cli("score", *three), page.header.text):
        assert "The difference between alike and first could be chance." in said
        assert "better is better than first, beyond chance." in said
        assert "Its mean error is 10.00 points lower (95% CI " in said
    assert re.fullmatch(r"better has the lowest indicative mean CE, [\d.]+", page.h1.text)
    assert report(cli, *three[:2]).h1.text.endswith("but its lead could be chance")
    fog = rows(section(page, "Is the difference real?"))[-1]
    assert (fog[0], fog[1][:6], fog[2][:5]) == ("fog", "≈ −0.5", "−10.0")


def test_results_on_other_pixels_are_neither_paired_nor_ranked(cli, three):
    other = model("other", [], digest="sha256:cd34")
    page = report(cli, three[0], other)
    assert "not ranked" in page.h1.text
    assert "Is the difference real?" not in parts(page)
    assert all("measured on other pixels" in said for said in (page.header.text, cli("score", three[0], other)))
    assert all(digest in section(page, "What was measured").text for digest in ("sha256:ab12", "sha256:cd34"))


def test_calibration_and_the_classes_that_lose(cli, three):
    page, found = report(cli, three[2]), cli.json("score", three[2])["calibration"]["corrupted"]
    figures = [f"{found['ece']:.2f}", f"{found['nll']:.3f}", f"{found['brier']:.3f}"]
    assert ["corrupted", *figures] in rows(section(page, "Calibration"))
    assert ["corrupted", *figures] in [line.split() for line in cli("score", three[2]).splitlines()]
    assert [tip.text for tip in section(page, "Calibration").find_all("title")] == ["clean: 100.0", "corrupted: 90.0"]
    assert rows(section(page, "The classes that lose most"))[1:] == [["class 0", "20", "0", "100", "class 1 100%"]]


def test_the_page_needs_nothing_else_and_names_stay_text(cli, three):
    hostile = model(HOSTILE, [], file="hostile")
    page = report(cli, three[0], hostile)
    assert page.h1.text.startswith(HOSTILE)
    assert rows(section(page, "Scores"))[0][2] == f"{HOSTILE} †"
    assert not page.find_all(["script", "link", "img", "a"])
    assert not re.search(r"https?:|url\(|@import", str(page))
    cli("score", three[0], hostile, "--plot", "p.svg")
    assert r"$\frac$" in Path("p.svg").read_text()


def test_a_doubt_goes_wherever_the_figure_goes(cli):
    files = [record("a.csv", benchmark(0.4), model="a"), record("b.csv", benchmark(0.5), model="b", doubts=[DOUBT])]
    assert cli("score", "b.csv").rstrip().endswith(DOUBT)
    assert "b !" in cli("score", *files, "--table", "t.md", "--plot", "p.svg")
    for suffix in ("tex", "csv"):
        cli("score", *files, "--table", f"t.{suffix}")
    assert all(DOUBT in Path(name).read_text("utf-8") for name in ("t.md", "t.tex", "t.csv", "p.svg"))
    assert "{b}$^{!}$" in Path("t.tex").read_text("utf-8")
    page = report(cli, *files)
    assert page.h1.text.endswith("but that figure is in doubt")
    assert f"b: {DOUBT}" in page.header.text


def test_compare_marks_a_doubt_too(cli):
    record("a.csv", benchmark(0.4, 0.7), model="a")
    record("b.csv", benchmark(0.5, 0.8), model="b", doubts=[DOUBT])
    args = ("compare", "a.csv", "b.csv", "--clean", "clean", "--shifted", "inc")
    said = cli(*args, "--table", "t.md", "--plot", "p.svg")
    assert all(DOUBT in text for text in (said, Path("t.md").read_text(), Path("p.svg").read_text()))
    assert "b *!" in said
    assert cli.json(*args)["doubts"] == {"b": [DOUBT]}


@pytest.mark.parametrize(
    ("figures", "measure", "origin", "answer", "charts"),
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
def test_other_results_get_the_parts_that_apply(cli, figures, measure, origin, answer, charts):
    page = report(cli, record("r.csv", figures, measure, **origin))
    assert (page.h1.text, parts(page)) == (f"The {answer}", ["Scores", *charts, "What was measured"])


def test_a_collapse_shows_inside_its_step(cli):
    fog, snow = steps(["fog/5", "snow/5"])
    predicted("tent.csv", {fog: wrong_on([]), snow: wrong_on(slice(120, 200))}, LABELS, **SEQUENCE)
    (panel,) = sequence_panels(score_files([Path("tent.csv")], Reading()))
    assert [point.y.value for point in panel.curves[0].points[::2]] == pytest.approx([0] * 8 + [100] * 2)
    assert panel.x_ticks == {0.5: "fog", 1.5: "snow"}
    assert "Along the sequence" in parts(report(cli, "tent.csv"))
    cli("score", "tent.csv", "--plot", "p.svg")
    assert "continual, severity 5, batches of 4" in Path("p.svg").read_text()


def test_shuffled_steps_are_drawn_by_the_samples_seen(cli):
    fog, snow = steps(["fog/5", "snow/5"])
    batches = dict.fromkeys((fog, snow), np.arange(200) // 2)
    predicted("m.csv", {fog: wrong_on([]), snow: wrong_on(slice(200))}, LABELS, batches=batches, **SEQUENCE)
    (panel,) = sequence_panels(score_files([Path("m.csv")], Reading()))
    assert [point.y.value for point in panel.curves[0].points] == pytest.approx([50] * 20)
    assert (panel.borders, panel.x_ticks[2]) == ([], "400")
