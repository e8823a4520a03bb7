import hashlib
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import build_c
from build_c.builders.build import reproduce
from build_c.errors import BuildCError, UsageError
from build_c.manifests.manifest import read_manifest
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.recipe import KernelError
from build_c.recipes.recipe_files import load_recipe, recipe_from_manifest
from build_c.recipes.selection import select_variants
from build_c.variants import CLEAN, Variant
from tests.support import photo, run_cli, shard_bytes

HEAD = "import build_c\nimport numpy as np\n"
RAIN = f"""{HEAD}
@build_c.corruption(drops=np.arange(1, 6) * 20, level=255)
def rain(image, random, drops, level):
    image[random.integers(image.shape[0], size=drops), random.integers(image.shape[1], size=drops)] = level
    return image
"""
OPTIONS = {"corruptions": "plugin,contrast,contrast+rain", "severities": 2, "shard_size": 2}
IMAGE = photo(24, 30)


def plugin(body, name="mine", strengths="", arguments=""):
    return f"{HEAD}@build_c.corruption({strengths})\ndef {name}(image, random{arguments}):\n    {body}\n"


def render(recipe, *variants, image=IMAGE, seed=0, key="a"):
    return list(Corruptor(recipe, [Variant(*each) for each in variants], seed).apply_all(image, key))


@pytest.fixture(scope="module")
def rainy(own_images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rainy")
    (folder / "rain.py").write_text(RAIN)
    return build_c.build(
        "folder", source=own_images, out=folder / "out", plugin=folder / "rain.py", workers=1, **OPTIONS
    )


def test_what_a_plugin_prints_stays_out_of_the_json_and_its_exit_is_a_failure(own_images, write, tmp_path):
    def build(body, out):
        file = write(f"{out}.py", "import os\nprint('loading')\n" + plugin(body))
        options = "--corruptions", "mine:1", "--workers", 2, "--json"
        return run_cli("folder", "--source", own_images, "--plugin", file, "--out", tmp_path / out, *options)

    done = build("print('in Python'); os.write(1, b'below it'); return image", "loud")
    assert json.loads(done.stdout)["samples"] == 4
    assert all(words in done.stderr for words in ("loading", "in Python", "below it"))
    done = build("exit(0)", "gone")
    assert (done.returncode, done.stdout) == (1, "")
    assert "mine of the plugin gone.py raised SystemExit" in done.stderr


def test_a_plugin_that_ends_its_process_is_a_failure_with_one_worker_too(own_images, write, tmp_path):
    options = "--plugin", write("p.py", "import os\n" + plugin("os._exit(0)")), "--corruptions", "mine:1"
    done = run_cli("folder", "--source", own_images, *options, "--workers", 1, "--out", tmp_path / "out")
    assert done.returncode == 1
    assert "plugin" in done.stderr.rpartition("Error:")[2]


def test_a_marked_function_can_still_be_called():
    @build_c.corruption(gain=[1, 2, 3, 4, 5])
    def gained(image, random, gain):
        return image * gain

    assert (gained(2, None, gain=3), gained.__name__) == (6, "gained")


def test_a_plugin_is_inside_all_and_outside_the_benchmark(write):
    recipe = load_recipe("imagenet", [write("rain.py", RAIN)])
    assert recipe.by_name["rain"].parameter_values == {"drops": (20, 40, 60, 80, 100), "level": 255}
    assert not recipe.altered
    assert Variant("rain", 5) in set(select_variants(recipe, "all", None)) - set(
        select_variants(recipe, "benchmark,extra", None)
    )


def test_the_draws_follow_seed_name_severity_and_key_alone(write):
    noise = "return random.integers(0, 256, image.shape, np.uint8)"
    recipe = load_recipe("imagenet", [write("p.py", plugin(noise, "one") + plugin(noise, "two"))])
    results = render(recipe, ("one", 1), ("one", 2), ("two", 1))
    results += render(recipe, ("one", 1), seed=1) + render(recipe, ("one", 1), key="b")
    assert len({result.tobytes() for result in results}) == 5
    assert np.array_equal(render(recipe, ("two", 1))[0], results[2])


def test_a_plugin_damages_neither_its_input_nor_an_earlier_result(write):
    body = "kept[:] = level; image[:] = 0; return kept"
    source = plugin(body, strengths="level=range(5)", arguments=", level") + "kept = np.zeros((24, 30, 3), np.uint8)"
    image = IMAGE.copy()
    first, second, clean = render(
        load_recipe("imagenet", [write("p.py", source)]), ("mine", 2), ("mine", 3), CLEAN, image=image
    )
    assert (first.max(), second.max()) == (1, 2)
    assert np.array_equal(clean, IMAGE)


def test_under_a_grey_recipe_a_plugin_still_sees_three_channels(write):
    recipe = load_recipe("mnist", [write("p.py", plugin("assert image.shape[2] == 3; return ~image"))])
    assert np.array_equal(render(recipe, ("mine", 1), image=IMAGE[..., 0])[0], ~IMAGE[..., 0])


def test_workers_change_nothing(rainy, own_images, write, tmp_path):
    path = write("rain.py", RAIN)
    out = build_c.build("folder", source=own_images, out=tmp_path / "out", plugin=path, workers=2, **OPTIONS)
    assert shard_bytes(out) == shard_bytes(rainy)


def test_another_process_needs_no_file(write):
    path = write("rain.py", RAIN)
    recipe = load_recipe("imagenet", [path])
    path.unlink()
    program = (
        "import pickle, sys, types, numpy as np; recipe, image = pickle.load(sys.stdin.buffer); "
        "rain = recipe.by_name['rain']; draws = types.SimpleNamespace(bits=np.arange); "
        "print(int((rain.kernel(image, draws, False, **rain.arguments(1)) == 255).any()))"
    )
    sent = pickle.dumps((recipe, np.zeros_like(IMAGE)))
    assert subprocess.run([sys.executable, "-c", program], input=sent, capture_output=True).stdout.strip() == b"1"


def test_each_plugin_imports_the_helpers_beside_it(write, capsys):
    paths = []
    for level, name in enumerate(("one", "two"), 1):
        write(f"{name}/levels.py", f"LEVEL = {level}")
        paths.append(write(f"{name}/p.py", "import levels\n" + plugin("return image * 0 + levels.LEVEL", name)))
    recipe = load_recipe("imagenet", paths)
    assert [result.max() for result in render(recipe, ("one", 1), ("two", 1))] == [1, 2]
    assert "p.py imports levels" in capsys.readouterr().err
    assert load_recipe("imagenet", [*paths[::-1], paths[0]]).plugins == recipe.plugins


def test_a_plugin_that_draws_elsewhere_is_warned_of(write, capsys):
    source = plugin("return np.random.randint(0, 256, image.shape, np.uint8)")
    render(
        load_recipe("imagenet", [write("rain.py", RAIN), write("p.py", source)]), ("mine", 1), ("mine", 2), ("rain", 1)
    )
    assert capsys.readouterr().err.count("two results") == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return image / 255", "returned a float64 array"),
        ("return image[1:]", r"shape \(24, 30, 3\), but returned a uint8 array of shape \(23, 30, 3\)"),
        ("pass", "returned None"),
        ("return 1 / 0", r"raised ZeroDivisionError: division by zero \(line 5\)"),
        ("raise SystemExit", "raised SystemExit"),
    ],
)
def test_a_wrong_result_names_the_plugin(write, body, message):
    with pytest.raises(KernelError, match=f"mine of the plugin p.py .*{message}") as caught:
        render(load_recipe("imagenet", [write("p.py", plugin(body))]), ("mine", 1))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_build_names_the_image_too(own_images, write, tmp_path):
    path = write("p.py", plugin("assert image.shape[1] != 32; return image"))
    with pytest.raises(BuildCError, match=r"p\.py") as caught:
        build_c.build("folder", source=own_images, out=tmp_path / "out", plugin=path, corruptions="mine", workers=2)
    assert "scan2" in str(caught.value)


@pytest.mark.parametrize("extending", [False, True])
@pytest.mark.parametrize("mended", [True, False])
def test_a_plugin_that_fails_part_way_may_be_mended_or_left_out(mended, extending, own_images, write, tmp_path):
    def build(out, **more):
        options = {"corruptions": "contrast", "severities": 1, "shard_size": 1, "workers": 1} | more
        return build_c.build("folder", source=own_images, out=tmp_path / out, **options)

    if extending:
        build("out")
    path = write("p.py", plugin("seen.add(image.tobytes()); assert len(seen) < 3; return image") + "seen = set()")
    with pytest.raises(KernelError):
        build("out", plugin=path, corruptions="contrast,mine")
    assert list(tmp_path.glob("out/data/mine/1/*.tar"))
    more = {"plugin": write("p.py", plugin("return ~image")), "corruptions": "contrast,mine"} if mended else {}
    out, undisturbed = build("out", **more), build("undisturbed", **more)
    assert (shard_bytes(out), build_c.verify(out)) == (shard_bytes(undisturbed), build_c.verify(undisturbed))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def (", "cannot be loaded: SyntaxError.*line 1"),
        ("\nimport no_such_module", r"No module named 'no_such_module' \(line 2\)"),
        ("x = 1", "no function decorated"),
        (plugin("pass", "fog"), "the imagenet recipe has one"),
        (plugin("pass", "rain"), "the plugin .* has one"),
        *((plugin("pass", name), "reserved") for name in ("clean", "all", "weather", "aux")),
        *((plugin("pass", name), "lower-case letters") for name in ("Hail", "_hail", "grêle")),
        (plugin("pass", strengths="[1, 2]"), "Parameters need names"),
        (plugin("pass", strengths="n=1"), r"cannot be called as mine\(image, random, n\)"),
        (plugin("pass", strengths="n=[1]", arguments=", n"), "mine.n has 1 .*list of 5"),
        *(
            (plugin("pass", strengths=f"n={bad}", arguments=", n"), "mine.n must be")
            for bad in ("np.nan", "[(1, 2)] * 5")
        ),
    ],
    ids=lambda text: text[-30:],
)
def test_a_wrong_plugin_is_refused_by_name(write, source, message):
    with pytest.raises(UsageError, match=message) as caught:
        load_recipe("imagenet", [write("rain.py", RAIN), write("p.py", source)])
    assert "p.py" in str(caught.value) or "rain.py" in str(caught.value)


def test_a_recipe_file_may_set_a_plugins_strengths(own_images, write, tmp_path):
    path, file = write("rain.py", RAIN), write("r.toml", 'base = "imagenet"\n[rain]\ndrops = 0')
    options = {"corruptions": "rain", "severities": 1, "shard_size": 4, "workers": 1}
    out = build_c.build("folder", source=own_images, out=tmp_path / "out", plugin=path, recipe=file, **options)
    assert len(set(shard_bytes(out).values())) == 1  # as clean
    assert recipe_from_manifest(read_manifest(out / "manifest.json"), [path]).by_name["rain"].arguments(1) == {
        "drops": 0,
        "level": 255,
    }


def test_a_manifest_asks_for_its_plugin_and_runs_no_other(rainy, write, tmp_path):
    manifest, sha256 = read_manifest(rainy / "manifest.json"), hashlib.sha256(RAIN.encode()).hexdigest()
    with pytest.raises(UsageError, match=f"rain.py.*{sha256}.*--plugin"):
        recipe_from_manifest(manifest)
    other = write("rain.py", f"{RAIN}\nopen({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(
        BuildCError, match=f"different file.*{hashlib.sha256(other.read_bytes()).hexdigest()}.*{sha256}"
    ):
        recipe_from_manifest(manifest, [other])
    assert not (tmp_path / "ran").exists()


def test_a_renamed_checkout_from_windows_is_the_same_plugin(rainy, own_images, write, tmp_path):
    path = write("rain (1).py", RAIN.replace("\n", "\r\n"), "utf-8-sig")
    reproduce(read_manifest(rainy / "manifest.json"), source=own_images, out=tmp_path / "again", plugin=path, workers=1)
    assert (tmp_path / "again/manifest.json").read_bytes() == (rainy / "manifest.json").read_bytes()


def test_built_in_variants_are_rebuilt_without_the_plugin(rainy, own_images, tmp_path):
    reproduce(
        read_manifest(rainy / "manifest.json"),
        source=own_images,
        out=tmp_path / "again",
        corruptions="contrast",
        workers=1,
    )
    assert shard_bytes(tmp_path / "again") == {k: v for k, v in shard_bytes(rainy).items() if "rain" not in k}
