"""A user's program against release 0.2.0: every public function, argument, flag and JSON key that is new in it.

Run it in an empty folder, with a Hub in the environment: python program.py DASK_ADDRESS
The calls that need torch are run by: python program.py torch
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
from build_c.imagecorruptions import corrupt, get_corruption_names

HERE = Path(__file__).resolve().parent
KEYS = json.loads((HERE / "json-keys.json").read_text())
ONE = "--corruptions contrast --severities 3 --workers 1"
OWN = "--source flat --labels labels.csv --label-column species --recipe gentle.toml --plugin bars.py"
OWN_VARIANTS = "--corruptions gaussian_noise,bars,negative --severities 2 --workers 1"
COCO = "--source coco/val2017 --annotations coco/instances.json"
UNUSED = "--noise-matrix matrix --styles flat --style-weights flat"  # only pessimal_noise and stylize read them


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


def with_keys(name, result):
    lost = set(KEYS[name]) - keys_in(result)
    assert not lost, f"{name}: no {sorted(lost)}"
    return result


def report(name, line):
    return with_keys(name, json.loads(run(f"{line} --json")))


def pinned(name):
    return json.loads((HERE / f"manifests/{name}.json").read_bytes())["digest"]


def same_figures(scored, name, *figures):
    stored = json.loads((HERE / f"results/{name}.json").read_bytes())
    assert scored["digest"] == stored["digest"], name
    assert np.allclose([scored[each] for each in figures], [stored[each] for each in figures]), name


def digest(folder):
    result = build_c.verify(folder)
    assert result.ok, result.problems
    return result.digest


def raises(kind, function, *arguments, **options):
    try:
        function(*arguments, **options)
    except kind:
        return True
    return False


def corrupting():
    assert run("--version") == f"build-c {build_c.__version__}\n"
    image = np.asarray(Image.open("flat/a.jpg"))
    assert raises(build_c.BuildCError, build_c.corrupt, image, "no_such_corruption", 1)
    assert build_c.corrupt(image, "pixelate", np.int64(2), recipe="imagecorruptions").shape == image.shape

    transform = build_c.Corrupt(names=["gaussian_noise", "contrast", "clean"], severities="1-3", recipe="tiny", seed=1)
    twin = pickle.loads(pickle.dumps(transform))
    assert all(np.array_equal(transform(image), twin(image)) for _ in range(3))
    assert isinstance(build_c.Corrupt("contrast", 3)(Image.fromarray(image)), Image.Image)

    assert (len(get_corruption_names()), len(get_corruption_names(subset="all"))) == (15, 19)
    np.random.seed(0)
    noisy = corrupt(image, severity=2, corruption_name="gaussian_noise")
    np.random.seed(0)
    assert np.array_equal(noisy, build_c.imagecorruptions.corrupt(image=image, severity=2, corruption_number=0))
    assert corrupt(image[..., 0], 1, "contrast").shape == image.shape
    assert raises(KeyError, corrupt, image, 1, "no_such_corruption")

    @build_c.corruption(level=[1, 2, 3, 4, 5])
    def darker(image, random, level):
        return image // level

    assert np.array_equal(darker(image, None, 1), image)


def building():
    words = "--title Own-C --license cc-by-4.0 --author 'One Lab' --author 'Other Lab' --description about.txt"
    assert report("build", f"folder {OWN} {OWN_VARIANTS} {words} --out own-c")["digest"] == pinned("own")
    assert "Other Lab" in Path("own-c/README.md").read_text("utf-8")
    out = build_c.build(
        "folder", source="flat", labels="labels.csv", label_column="species", recipe=Path("gentle.toml"),
        plugin=["bars.py"], corruptions="gaussian_noise,bars,negative", severities=2, workers=1, out="py-own",
        manifest_only=True, title="Own-C", license="mit", author=["One Lab"], description="about.txt",
    )  # fmt: skip
    assert (digest(out), (out / "data").exists()) == (pinned("own"), False)
    run(f"folder --source flat --masks masks --exif ignore --recipe imagecorruptions {ONE} --out masks-c")
    run(f"folder --source pairs --image-member left.png {UNUSED} {ONE} --out pairs-c")
    run(f"coco {COCO} --exif ignore --format png {ONE}")
    run("pack --as cifar10-c --source CIFAR-10-C.tar --clean cifar10 --out cifar10-c --workers 1")
    run("pack --as imagenet-c --source ImageNet-C --clean val --labels val.csv --severities 3 --corruptions contrast "
        "--out imagenet-c --workers 1")  # fmt: skip
    run("pack --as mnist-c --source mnist_c --split train --out mnist-c --manifest-only --title Digits --workers 1")
    run("pack --as imagenet-v2 --source v2 --edition top-images --out imagenet-v2-c --workers 1")
    for name in ("masks", "pairs", "coco", "cifar10", "imagenet", "mnist", "imagenet-v2"):
        assert digest(f"{name}-c") == pinned(name), name
    run(f"coco {COCO} --recipe imagenet --plugin bars.py --styles flat --style-weights flat {ONE} --out coco-old")
    run(f"demo --limit 1 --manifest-only --plugin bars.py --styles flat --style-weights flat {ONE}")

    run(f"reproduce py-own --source flat --labels labels.csv --plugin bars.py {UNUSED} --out again-1 --workers 1")
    run("reproduce masks-c --source flat --masks masks --out again-2 --workers 1")
    run("reproduce cifar10-c --source CIFAR-10-C.tar --clean cifar10 --out again-3 --workers 1")
    assert [digest(f"again-{n}") for n in (1, 2, 3)] == [pinned("own"), pinned("masks"), pinned("cifar10")]

    listed = {each["name"]: each for each in report("list", "list --recipe gentle.toml --plugin bars.py")}
    assert (listed["bars"]["strengths"]["level"], listed["bars"]["group"]) == (220, "plugin")
    run("preview flat/a.jpg --recipe gentle.toml --plugin bars.py --corruptions bars --severities 1")
    run("preview flat/a.jpg --out p.gif --corruptions gaussian_noise --severities 1")
    assert Image.open("p.gif").n_frames > 1
    assert report("info", "info cifar10-c")["digest"] == pinned("cifar10")
    run("export masks-c --out masks-export")
    assert Path("masks-export/masks/a.png").read_bytes() == Path("masks/a.png").read_bytes()
    run("export cifar10-c --out cifar10-export")
    assert np.load("cifar10-export/contrast.npy").shape == (10, 32, 32, 3)


def reading():
    stored = build_c.load("masks-c", "contrast", 3, extras=True, transform=np.flipud)
    options = {"source": "flat", "masks": "masks", "exif": "ignore", "recipe": "imagecorruptions"}
    computed = build_c.generate(suite="folder", corruption="contrast", severity=3, extras=True, **options)
    assert len(stored) == len(computed) == 4
    for (key, image, label, extras), other in zip(stored, pickle.loads(pickle.dumps(computed)), strict=True):
        assert (key, label) == (other[0], other[2])
        assert np.array_equal(np.flipud(image), other[1])
        assert np.array_equal(extras["mask.png"], other[3]["mask.png"])
    halves = [build_c.generate("folder", "clean", source="flat", transform=len, rank=n, world_size=2) for n in (0, 1)]
    assert [height for half in halves for _, height, _ in half] == [24] * 4
    several = build_c.load("own-c", ["bars", "gaussian_noise"], 2)
    assert (len(several), several.classes) == (8, ["ant", "bee", "cat"])
    assert len(build_c.generate("cifar10-c", "contrast", 3, source="CIFAR-10-C.tar")) == 2


def scoring(scheduler):
    from stored_models import of_three

    three = "--model stored_models.py:of_three"
    run(f"eval --suite folder {OWN} {OWN_VARIANTS} {three} --name three --out own.csv")
    own = report("score-own", "score own.csv")
    same_figures(own, "own", "mean_error", "clean_error")
    assert own["model"] == "three"
    run("push py-own lab/own-c")
    located = f"--source flat --labels labels.csv --plugin bars.py {UNUSED}"
    out = shlex.quote(str(Path("again.csv").resolve()))  # the cluster's workers have another working folder
    run(f"eval lab/own-c --revision main {located} --scheduler {scheduler} {three} --name again --out {out}")
    both = report("score-several", "score own.csv again.csv --table table.md")["models"]
    assert both["again"]["mean_error"] == own["mean_error"]
    run("score own.csv --table table.tex")
    run("score own.csv again.csv --table table.csv")
    assert all("three" in Path(f"table.{kind}").read_text("utf-8") for kind in ("md", "tex", "csv"))

    result = with_keys("score-own", build_c.evaluate(model=of_three, dataset="own-c", out="kept.csv", batch_size=3))
    assert (result["mean_error"], Path("kept.csv").exists()) == (own["mean_error"], True)
    result = build_c.evaluate(of_three, "own-c", corruptions=["bars"], severities=2, per_class=1, name="few", workers=1)
    assert (result["samples"], result["per_class"], result["model"]) == (3, 1, "few")
    result = build_c.evaluate("stored_models.py:of_ten", suite="cifar10-c", source="CIFAR-10-C.tar", clean="cifar10")
    same_figures(with_keys("score-released", result), "released", "mean_error", "clean_error")
    assert result["images"] == "released"

    run(f"eval --suite coco {COCO} --exif ignore {ONE} --model stored_models:detect --out ap.csv")
    same_figures(report("score-ap", "score ap.csv"), "ap", "p", "mpc", "rpc")
    segmenter = "--model stored_models:segment --metric miou"
    run(f"eval masks-c/manifest.json --source flat --masks masks --workers 1 {segmenter} --out miou.csv")
    same_figures(report("score-miou", "score miou.csv"), "miou", "p", "mpc", "rpc")
    run(f"eval masks-c {segmenter} --ignore-label 255 --out ignoring.csv")

    thousand = "--model stored_models:of_thousand"
    Path("two.txt").write_text("ILSVRC2012_val_00000001\nILSVRC2012_val_00000002\n")
    chosen = "--resolution 64 --seed 5 --format png --subset two.txt --limit 1 --shard-size 1 --skip-bad"
    run(f"eval --suite imagenet --source val --labels val.csv {chosen} {ONE} {thousand} --out few.csv")
    assert json.loads(run("score few.csv --json"))["samples"] == 1
    run(f"eval --suite imagenet-v2 --source v2 --edition top-images --workers 1 {thousand} --out v2.csv")
    assert json.loads(run("score v2.csv --json"))["edition"] == "top-images"
    run(f"eval --suite folder --source pairs --image-member left.png {ONE} {three} --out pairs.csv")
    run(f"eval --suite cifar10 --source cifar10 --split test {ONE} --model stored_models:of_ten --out cifar.csv")

    rows = "".join(f"bars,2,{key},0\n" for key, _, _ in build_c.load("own-c", "clean"))
    Path("answers.csv").write_text("corruption,severity,key,prediction\n" + rows)
    assert json.loads(run("score answers.csv --dataset own-c --predictions indices --json"))["mean_error"] == 50
    Path("models.csv").write_text("model,val,v2\na,44,43\nb,30,57\nc,24,63\nAverage,20,69\n")
    line = "compare models.csv --clean val --shifted v2 --errors val --accuracies v2 --keep Average"
    compared = report("compare", f"{line} --table compared.tex --plot scatter.svg --xlabel Clean --ylabel Shifted")
    assert (compared["models"]["Average"]["clean"], "Average" in Path("compared.tex").read_text("utf-8")) == (80, True)


def with_torch():
    from stored_network import model

    run(f"folder {OWN} {OWN_VARIANTS} --out own-c")
    network = "--model stored_network.py:model --device cpu --corruptions clean"
    run(f"eval own-c {network} --attacks all --per-class 1 --out attack.csv")
    same_figures(report("score-attack", "score attack.csv"), "attack", "clean_error", "mean_pgd_accuracy")
    run(f"eval own-c {network} --precision bfloat16 --out half.csv")
    assert json.loads(run("score half.csv --json"))["precision"] == "bfloat16"
    result = build_c.evaluate(model.train(), "own-c", attacks=["pgd.linf.eps2"], device="cpu", precision="float32")
    assert (list(result["attacks"]), model.training) == (["pgd.linf.eps2"], True)


def main(argument):
    shutil.copytree(HERE / "sources", ".", dirs_exist_ok=True)
    for name in ("stored_models.py", "stored_network.py"):
        shutil.copy(HERE / "results" / name, name)
    sys.path.insert(0, str(Path.cwd()))
    Path("matrix").touch()
    if argument == "torch":
        with_torch()
    else:
        corrupting()
        building()
        reading()
        scoring(argument)
    print("Every call worked.")


if __name__ == "__main__":
    main(sys.argv[1])
