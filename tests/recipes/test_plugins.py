import hashlib
import pickle
import subprocess
import sys

import numpy as np
import pytest

import build_c
from build_c.corruptions.stream import Stream
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.recipe_files import load_recipe
from build_c.variants import CLEAN, Variant
from tests.support import photo, run, shard_bytes

HEAD = "import build_c\nimport numpy as np\n"
RAIN = f"""{HEAD}
@build_c.corruption(drops=np.arange(1, 6) * 20, level=255)
def rain(image, random, drops, level):
    image[random.integers(image.shape[0], size=drops), random.integers(image.shape[1], size=drops)] = level
    return image
"""
OPTIONS = {"corruptions": "plugin,contrast,contrast+rain", "severities": 2, "shard_size": 2}
IMAGE = photo(24, 30)


def plugin(body, name="mine", parameters="", arguments=""):
    return f"{HEAD}@build_c.corruption({parameters})\ndef {name}(image, random{arguments}):\n    {body}\n"


def render(recipe, *variants, image=IMAGE, seed=0, key="a"):
    return list(Corruptor(recipe, [Variant(*each) for each in variants], seed).apply_all(image, key))


@pytest.fixture(scope="module")
def rainy(own_images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rainy")
    (folder / "rain.py").write_text(RAIN)
    return build_c.build(
        "folder", source=own_images, out=folder / "out", plugin=folder / "rain.py", workers=1, **OPTIONS
    )


def test_what_a_plugin_prints_stays_out_of_the_json(own_images, write):
    file = write(
        "p.py", "import os\nprint('loading')\n" + plugin("print('in Python'); os.write(1, b'raw'); return image")
    )
    options = "--plugin", file, "--corruptions", "mine:1", "--workers", 2, "--json"
    done = run("folder", "--source", own_images, *options, env={})
    assert done.json["samples"] == 4
    assert all(words in done.err for words in ("loading", "in Python", "raw"))


@pytest.mark.parametrize("body", ["exit(0)", "import os; os._exit(0)"])
def test_a_plugin_that_ends_its_process_is_a_failure(own_images, write, body):
    options = "--plugin", write("p.py", plugin(body)), "--corruptions", "mine:1", "--workers", 1
    assert "plugin" in run("folder", "--source", own_images, *options, status=1).err.rpartition("Error:")[2]


def test_a_decorated_function_can_still_be_called():
    @build_c.corruption(gain=[1, 2, 3, 4, 5])
    def gained(image, random, gain):
        return image * gain

    assert (gained(2, None, gain=3), gained.__name__) == (6, "gained")


def test_a_plugin_is_listed_in_its_own_group(write):
    *_, rain = build_c.list_corruptions(plugin=write("rain.py", RAIN))
    assert (rain["name"], rain["group"]) == ("rain", "plugin")
    assert rain["strengths"]["level"] == 255
    assert list(rain["strengths"]["drops"]) == [20, 40, 60, 80, 100]


def test_the_random_numbers_follow_seed_name_severity_and_key_alone(write):
    noise = "return random.integers(0, 256, image.shape, np.uint8)"
    recipe = load_recipe("imagenet", [write("p.py", plugin(noise, "one") + plugin(noise, "two"))])
    results = render(recipe, ("one", 1), ("one", 2), ("two", 1))
    results += render(recipe, ("one", 1), seed=1) + render(recipe, ("one", 1), key="b")
    assert len({result.tobytes() for result in results}) == 5
    assert np.array_equal(render(recipe, ("two", 1))[0], results[2])


def test_a_plugin_damages_neither_its_input_nor_an_earlier_result(write):
    body = "kept[:] = level; image[:] = 0; return kept"
    source = plugin(body, parameters="level=range(5)", arguments=", level") + "kept = np.zeros((24, 30, 3), np.uint8)"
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
        "rain = recipe.by_name['rain']; rng = types.SimpleNamespace(bits=np.arange); "
        "print(int((rain.kernel(image, rng, **rain.arguments(1)) == 255).any()))"
    )
    sent = pickle.dumps((recipe, np.zeros_like(IMAGE)))
    assert subprocess.run([sys.executable, "-c", program], input=sent, capture_output=True).stdout.strip() == b"1"


def test_each_plugin_imports_the_helpers_beside_it(write):
    paths = []
    for level, name in enumerate(("one", "two"), 1):
        write(f"{name}/levels.py", f"LEVEL = {level}")
        paths.append(write(f"{name}/p.py", "import levels\n" + plugin("return image * 0 + levels.LEVEL", name)))
    recipe = load_recipe("imagenet", paths)
    assert [result.max() for result in render(recipe, ("one", 1), ("two", 1))] == [1, 2]
    assert load_recipe("imagenet", [*paths[::-1], paths[0]]).plugins == recipe.plugins


def test_a_plugin_with_other_randomness_gives_one_warning(write):
    source = plugin("return np.random.randint(0, 256, image.shape, np.uint8)")
    recipe = load_recipe("imagenet", [write("rain.py", RAIN), write("p.py", source)])
    with pytest.warns(build_c.BuildCWarning, match="p.py") as caught:
        render(recipe, ("mine", 1), ("mine", 2), ("rain", 1))
    assert len(caught) == 1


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
    with pytest.raises(build_c.BuildCError, match=f"mine of the plugin p.py .*{message}") as caught:
        render(load_recipe("imagenet", [write("p.py", plugin(body))]), ("mine", 1))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_build_names_the_image_too(own_images, write, tmp_path):
    path = write("p.py", plugin("assert image.shape[1] != 32; return image"))
    with pytest.raises(build_c.BuildCError, match=r"p\.py") as caught:
        build_c.build("folder", source=own_images, out=tmp_path / "out", plugin=path, corruptions="mine", workers=2)
    assert "scan2" in str(caught.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def (", "SyntaxError.*line 1"),
        ("\nimport no_such_module", r"No module named 'no_such_module' \(line 2\)"),
        ("x = 1", "@build_c.corruption"),
        (plugin("pass", "fog"), "'fog'.*imagenet"),
        (plugin("pass", "rain"), "'rain'"),
        *((plugin("pass", name), repr(name)) for name in ("clean", "all", "weather", "aux")),
        *((plugin("pass", name), repr(name)) for name in ("Hail", "_hail", "grêle")),
        (plugin("pass", parameters="[1, 2]"), "drops="),
        (plugin("pass", parameters="n=1"), r"mine\(image, random, n\)"),
        (plugin("pass", parameters="n=[1]", arguments=", n"), "mine.n"),
        *((plugin("pass", parameters=f"n={bad}", arguments=", n"), "mine.n") for bad in ("np.nan", "[(1, 2)] * 5")),
    ],
    ids=lambda text: text[-30:],
)
def test_a_wrong_plugin_is_refused_by_name(write, source, message):
    with pytest.raises(ValueError, match=message) as caught:
        build_c.list_corruptions(plugin=[write("rain.py", RAIN), write("p.py", source)])
    assert "p.py" in str(caught.value) or "rain.py" in str(caught.value)


def test_a_recipe_file_may_set_a_plugins_parameters(own_images, write):
    options = {"source": own_images, "plugin": write("rain.py", RAIN), "workers": 1}
    file = write("r.toml", 'base = "imagenet"\n[rain]\ndrops = 0')
    out = build_c.build("folder", out="out", recipe=file, corruptions="rain:1", shard_size=4, **options)
    assert len(set(shard_bytes(out).values())) == 1  # the same as clean
    assert shard_bytes(build_c.reproduce(out, out="again", **options)) == shard_bytes(out)


def test_a_manifest_asks_for_its_plugin_and_runs_no_other(rainy, own_images, write, tmp_path):
    command, sha256 = ("reproduce", rainy, "--source", own_images), hashlib.sha256(RAIN.encode()).hexdigest()
    message = run(*command, status=2).err
    assert all(word in message for word in ("rain.py", sha256, "--plugin"))
    other = write("rain.py", f"{RAIN}\nopen('ran', 'w')")
    assert sha256 in run(*command, "--plugin", other, status=1).err
    assert not (tmp_path / "ran").exists()


def test_a_renamed_checkout_from_windows_is_the_same_plugin(rainy, own_images, write, tmp_path):
    path = write("rain (1).py", RAIN.replace("\n", "\r\n"), "utf-8-sig")
    build_c.reproduce(rainy, source=own_images, out=tmp_path / "again", plugin=path, workers=1)
    assert (tmp_path / "again/manifest.json").read_bytes() == (rainy / "manifest.json").read_bytes()


def test_built_in_variants_are_rebuilt_without_the_plugin(rainy, own_images):
    again = build_c.reproduce(rainy, source=own_images, out="again", corruptions="contrast", workers=1)
    assert shard_bytes(again) == {path: data for path, data in shard_bytes(rainy).items() if "rain" not in path}


def test_a_rerun_stops_if_a_helper_module_has_changed(own_images, write):
    body = "import dose; return image // dose.DIVISOR"
    flags = "--source", own_images, "--plugin", write("p.py", plugin(body)), "--out", "out", "--shard-size", 1
    path = list(sys.path)

    def build(divisor, corruptions="mine:1", *, status):
        write("dose.py", f"DIVISOR = {divisor}" + " " * divisor)  # Python's cache goes by the size
        return run("folder", *flags, "--corruptions", corruptions, "--workers", 1, status=status).err

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("build_c.builders.job.BuildJob.manifest", lambda _: sys.exit(1))  # as a kill before the end
        build(2, status=1)
    for corruptions in ("mine:1,mine:2", "mine:3"):  # unfinished, and then finished
        assert "mine/1" in build(3, corruptions, status=2)
        build(2, corruptions, status=0)
    load_recipe("imagenet", [flags[3]]).by_name["mine"].kernel(IMAGE, Stream(0, "", 0, ""))
    assert sys.path == path
    del sys.modules["dose"]
