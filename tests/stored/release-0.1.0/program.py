"""A user's program against release 0.1.0: every public function, argument, command, flag and JSON key.

Run it in an empty folder, with a Hub in the environment: python program.py DASK_ADDRESS
"""

import io
import json
import pickle
import runpy
import shlex
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from PIL import Image

import build_c

HERE = Path(__file__).resolve().parent
KEYS = json.loads((HERE / "json-keys.json").read_text())
FEW = "--corruptions gaussian_noise,contrast --severities 3 --workers 1"
MODELS = """
import numpy as np
def of_three(batch): return batch.sum(axis=(1, 2), dtype="int64")
def tench(batch): return np.tile(np.arange(1000, 0, -1.0), (len(batch), 1))
"""


def run(line, status=0):
    """`python -m build_c LINE`, without the cost of a new process."""
    sys.argv, printed, code = ["build-c", *shlex.split(line)], io.StringIO(), 0
    try:
        with redirect_stdout(printed):
            runpy.run_module("build_c", run_name="__main__")
    except SystemExit as stop:
        code = stop.code or 0
    assert code == status, f"build-c {line}: exit {code}"
    return printed.getvalue()


def keys_in(value, above=""):
    if isinstance(value, list):
        return {key for each in value for key in keys_in(each, above)}
    if isinstance(value, dict):
        return {key for name in value for key in (f"{above}/{name}", *keys_in(value[name], f"{above}/{name}"))}
    return set()


def report(name, line, status=0):
    result = json.loads(run(f"{line} --json", status))
    lost = set(KEYS[name]) - keys_in(result)
    assert not lost, f"build-c {line}: no {sorted(lost)}"
    return result


def pinned(name):
    return json.loads((HERE / f"manifests/{name}.json").read_bytes())["digest"]


def digest(folder):
    result = build_c.verify(dir=folder)
    assert (bool(result), result.ok, list(result.problems), result.shards > 0) == (True, True, [], True)
    return result.digest


def refused(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except ValueError:
        return True
    return False


def corrupting():
    image = (np.arange(24 * 32 * 3) % 251).astype(np.uint8).reshape(24, 32, 3)
    noisy = build_c.corrupt(image, "gaussian_noise", 3)
    assert (noisy.shape, noisy.dtype) == (image.shape, np.uint8)
    same = build_c.corrupt(image=image, name="gaussian_noise", severity=3, recipe="imagenet", seed=0, key="")
    assert np.array_equal(noisy, same)
    for other in ({"seed": 1}, {"key": "cat"}, {"recipe": "cifar"}, {"recipe": "tiny"}):
        assert not np.array_equal(noisy, build_c.corrupt(image, "gaussian_noise", 3, **other))
    assert build_c.corrupt(image, "contrast+gaussian_noise", 1, recipe="inception").shape == image.shape
    assert build_c.corrupt(image[..., 0], "shot_noise", 1, recipe="mnist").shape == (24, 32)
    assert build_c.corrupt(image[..., :1], "contrast", 1).shape == (24, 32, 1)
    picture = build_c.corrupt(Image.fromarray(image), "gaussian_noise", 3)
    assert isinstance(picture, Image.Image)
    assert np.array_equal(picture, noisy)
    assert refused(build_c.corrupt, image, "no_such_corruption", 1)
    assert refused(build_c.corrupt, image, "contrast", 6)


def building_in_python(scheduler):
    few = {"corruptions": ["gaussian_noise", "contrast"], "severities": [3], "workers": 1}
    out = build_c.build(
        source="imagenet-flat", out="py-1", labels=Path("imagenet-labels.csv"), subset="imagenet-subset.txt",
        format="png", skip_bad=False, **few,
    )  # fmt: skip
    assert isinstance(out, Path)
    assert digest(out) == pinned("imagenet-labels-subset")
    out = build_c.build(suite="imagenet", source=Path("imagenet"), out=Path("py-2"), resolution=64, seed=7, **few)
    assert digest(out) == pinned("imagenet-64")
    out = build_c.build("tiny-imagenet", source="tiny-imagenet", out="py-3", split="train", limit=2, **few)
    assert digest(out) == pinned("tiny-imagenet-train")
    out = build_c.build(
        "folder", source="folder", out="py-4", corruptions="gaussian_noise,contrast", severities="3", shard_size=3,
        scheduler=scheduler,
    )  # fmt: skip
    assert digest(out) == pinned("folder")
    out = build_c.build("folder", source="folder", out="py-5", recipe="cifar", noise_matrix="matrix", **few)
    assert build_c.load(out, "contrast")[0][1].shape == (32, 32, 3)
    out = build_c.build("coco", source="coco/val2017", out="py-6", annotations="coco/instances.json", **few)
    assert [label for _, _, label in build_c.load(out, "contrast", 3)] == [-1, -1]
    assert digest(build_c.build("imagenet-a", source="imagenet-a", workers=1)) == pinned("imagenet-a")
    assert Path("imagenet-a-packed").is_dir()
    assert refused(build_c.build, "no-such-suite")


def building(scheduler):
    assert report("build", f"demo --out demo-c --limit 1 {FEW}")["digest"] == digest("demo-c")
    run(f"imagenet --source imagenet --resolution 64 --seed 7 {FEW}")
    assert digest("imagenet-c") == pinned("imagenet-64")
    labelled = "--source imagenet-flat --labels imagenet-labels.csv"
    run(f"imagenet {labelled} --subset imagenet-subset.txt --format png --out subset-c {FEW}")
    assert digest("subset-c") == pinned("imagenet-labels-subset")
    for suite in ("tiny-imagenet", "cifar10", "cifar100"):
        run(f"{suite} --source {suite} --split test {FEW}")
        assert digest(f"{suite}-c") == pinned(suite)
    run("mnist --source mnist --split test --noise-matrix matrix --corruptions shot_noise,rotate --workers 1")
    assert digest("mnist-c") == pinned("mnist")
    variants = "--corruptions gaussian_noise,contrast --severities 3"
    run(f"folder --source folder --shard-size 3 {variants} --scheduler {scheduler}")
    assert digest("folder-c") == pinned("folder")
    shutil.copytree("folder", "damaged")
    Path("damaged/ant/cut.jpg").write_bytes(Path("folder/ant/1.jpg").read_bytes()[:300])
    run(f"folder --source damaged --out stopped-c {FEW}", status=1)
    run(f"folder --source damaged --out skipped-c --recipe tiny --noise-matrix matrix --skip-bad {FEW}")
    assert len(build_c.load("skipped-c", "clean")) == 4
    run(f"coco --source coco/val2017 --annotations coco/instances.json {FEW}")
    assert digest("coco-c") == digest("py-6")
    run(f"imagenet-p {labelled} --corruptions gaussian_noise --severities 1,2 --limit 1 --workers 1")
    assert build_c.load("imagenet-p", "gaussian_noise", 1)[0][1].shape == (31, 224, 224, 3)
    assert report("pack", "pack --as imagenet-r --source imagenet-r --workers 1")["digest"] == pinned("imagenet-r")
    run("pack --as imagenet-vid-robust --source imagenet-vid-robust --out video --workers 1")
    run("pack --as imagenet-sketch --source imagenet-sketch --limit 1 --shard-size 1 --skip-bad --workers 1")
    run(f"pack --as imagenet-sketch --source imagenet --subset imagenet-subset.txt --out few --scheduler {scheduler}")
    assert (len(build_c.load("imagenet-sketch-packed", "clean")), len(build_c.load("few", "clean", 0))) == (1, 2)
    run("imagenet --source imagenet --out wrong-c --corruptions no_such_corruption", status=2)

    again = report("reproduce", f"reproduce subset-c/manifest.json {labelled} --out again-1 --workers 1")
    assert again["digest"] == digest("subset-c")
    annotated = "--source coco/val2017 --annotations coco/instances.json"
    run(f"reproduce coco-c {annotated} --out again-2 --scheduler {scheduler}")
    assert digest("again-2") == digest("coco-c")


def looking():
    assert "imagenet" in run("--help")
    assert "--source" in run("folder -h")
    assert "fog" in run("list")
    assert "stripe" in [entry["name"] for entry in report("list", "list --recipe mnist")]
    run("preview --corruptions contrast --severities 1")
    run("preview folder/ant/1.jpg --out p.png --recipe cifar --corruptions gaussian_noise --severities 1-2 --seed 3")
    assert Image.open("preview.png").format == Image.open("p.png").format == "PNG"
    assert pinned("folder")[:12] in run("info folder-c")
    assert report("info", "info folder-c")["digest"] == pinned("folder")
    assert report("verify", "verify folder-c --against py-4/manifest.json")["ok"] is True
    run("verify folder-c --against cifar10-c", status=1)
    shutil.copytree("folder-c", "broken")
    Path("broken/data/contrast/3/00000.tar").unlink()
    assert report("verify", "verify broken", status=1)["problems"]
    assert not build_c.verify("broken")

    samples = build_c.load(dir_or_repo="folder-c", corruption="contrast", severity=3)
    labels = {key: label for key, _, label in pickle.loads(pickle.dumps(samples))}
    assert labels == {"ant/1": 0, "ant/a%2Eb": 0, "bee/1": 1, "cat/1": 2}
    assert (len(samples), samples[0][1].shape, samples[0][1].dtype) == (4, (24, 32, 3), np.uint8)
    halves = [build_c.load("folder-c", "contrast", 3, rank=rank, world_size=2) for rank in (0, 1)]
    assert sorted(key for half in halves for key, _, _ in half) == sorted(labels)
    assert refused(build_c.load, "folder-c", "fog", 3)

    run("export cifar10-c --out cifar10-export")
    assert np.load("cifar10-export/labels.npy").tolist() == [3, 0, 9]
    assert np.load("cifar10-export/contrast.npy").shape == (3, 32, 32, 3)
    run("export folder-c --out folder-export")
    assert len(list(Path("folder-export/contrast/3/ant").iterdir())) == 2


def sharing():
    assert report("dry-run", "push folder-c lab/folder-c --dry-run")["files"]
    tag = report("push", "push folder-c lab/folder-c")["tag"]
    assert tag == f"digest-{pinned('folder')}"
    run("push imagenet-c lab/imagenet-c --public", status=2)
    run("push imagenet-c lab/imagenet-c --public --accept-imagenet-terms")
    run("push mnist-c lab/mnist-c --manifest-only")
    part = "--corruptions contrast --severities 3"
    pulled = report("pull", f"pull lab/folder-c --out pulled {part} --revision {tag} --digest {pinned('folder')[:12]}")
    assert pulled["digest"] == digest("pulled") == pinned("folder")
    assert len(build_c.load("lab/folder-c", "contrast", 3, revision=tag)) == 4
    run(f"reproduce lab/folder-c --revision {tag} --source folder --out again-3 {part} --workers 1")
    run("reproduce lab/mnist-c --source mnist --noise-matrix matrix --out again-4 --workers 1")
    assert (digest("again-3"), digest("again-4")) == (pinned("folder"), pinned("mnist"))


def scoring():
    Path("models.py").write_text(MODELS)
    run("eval folder-c --model models:of_three")
    scored = report("score", "score results.csv --plot errors.svg")
    stored = json.loads((HERE / "results/score.json").read_bytes())
    assert (scored["mean_error"], scored["clean_error"]) == (stored["mean_error"], stored["clean_error"])
    assert Path("errors.svg").stat().st_size
    assert "contrast" in run("score results.csv")

    run("eval imagenet-c --model models.py:tench --out c.csv --corruptions contrast --severities 3 --batch-size 2")
    assert round(report("score-imagenet", "score c.csv")["mean_error"]) == 67
    Path("classes.txt").write_text("n01440764\nn02123045\n")
    run("eval imagenet-c --model models:tench --out two.csv --corruptions clean --classes classes.txt")
    assert json.loads(run("score two.csv --json"))["clean_error"] == 50
    run("eval imagenet-p --model models:tench --out p.csv")
    assert report("score-sequences", "score p.csv --difficulty 2")["flip_probability"] == 0
    run("eval video --model models:tench --out v.csv")
    assert report("score-video", "score v.csv --pm-k 1")["pm_k"] == 1

    header = "corruption,severity,accuracy\n"
    Path("mine.csv").write_text(header + "clean,0,90\n" + "".join(f"fog,{n},80\n" for n in range(1, 6)))
    Path("theirs.csv").write_text(header + "clean,0,80\n" + "".join(f"fog,{n},60\n" for n in range(1, 6)))
    figures = report("score-figures", "score mine.csv --reference theirs.csv --recipe cifar")
    assert (round(figures["corruptions"]["fog"]["ce"]), figures["mce"]) == (50, None)
    rows = "".join(f"contrast,3,{key},ant\n" for key, _, _ in build_c.load("folder-c", "clean"))
    Path("answers.csv").write_text("corruption,severity,key,prediction\n" + rows)
    assert json.loads(run("score answers.csv --dataset folder-c --json"))["mean_error"] == 50

    Path("table.csv").write_text(
        "model,kind,val,v2,r\na,standard,56,43,20\nb,standard,70,57,31\nc,standard,76,63,36\nd,standard,80,69,41\n"
        "e,robust,75,65,47\nf,robust,72,60,50\ng,robust,78,69,44\n"
    )
    line = "compare table.csv --clean val --shifted v2 --shifted r --baseline kind=standard --against a --seed 1"
    compared = report("compare", f"{line} --plot scatter.png --out joined.csv")
    assert round(compared["models"]["e"]["relative_robustness"]) == 22
    assert Path("scatter.png").stat().st_size
    assert "robust" in Path("joined.csv").read_text()


if __name__ == "__main__":
    address = sys.argv[1]
    shutil.copytree(HERE / "sources", ".", dirs_exist_ok=True)
    Path("matrix").touch()  # only pessimal_noise reads it
    corrupting()
    building_in_python(address)
    building(address)
    looking()
    sharing()
    scoring()
    print("Every call worked.")
