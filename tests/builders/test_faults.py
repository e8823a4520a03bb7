"""Each test really causes its fault."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

import build_c
from build_c.errors import BuildCError
from tests.builders.running import (
    ARGUMENTS,
    OPTIONS,
    all_gone,
    assert_only_whole_shards,
    building,
    files,
    finished_tasks,
    wait_until,
    write_times,
)
from tests.conftest import BUILT_OPTIONS
from tests.support import CLI, run, samples_in, shard_bytes

resource = pytest.importorskip("resource", reason="these faults are caused in POSIX ways")


def in_own_mounts(script, **variables):
    """Run a shell script where it may mount file systems that nobody else sees."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs Linux user namespaces")
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], env=environment, capture_output=True, text=True, timeout=300
    )


def assert_resumes(source, out, undisturbed):
    assert_only_whole_shards(out, undisturbed)
    build_c.build(source=source, out=out, workers=1, **OPTIONS)
    assert files(out) == files(undisturbed)


@pytest.mark.parametrize("finished", [0, 5, 12])  # of 12 tasks; after the last come the card and the manifest
def test_sigkill(finished, many_photos, undisturbed, tmp_path):
    draw = random.Random(finished)
    with building(many_photos, tmp_path) as process:
        wait_until(lambda: finished_tasks(tmp_path) >= finished or process.poll() is not None)
        workers = process.children(recursive=True)
        time.sleep(draw.uniform(0, 0.06))
        process.kill()
        wait_until(lambda: all_gone([process, *workers]), 10)
    if build_c.verify(tmp_path):
        assert shard_bytes(tmp_path) == shard_bytes(undisturbed)
    before = write_times(tmp_path / "data").items()
    assert_resumes(many_photos, tmp_path, undisturbed)
    assert len(before & write_times(tmp_path / "data").items()) >= finished * len(build_c.info(tmp_path)["variants"])


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, "2"), (signal.SIGTERM, "1")])
def test_an_interruption(number, workers, many_photos, undisturbed, tmp_path):
    with building(many_photos, tmp_path, "--workers", workers) as process:
        wait_until(lambda: finished_tasks(tmp_path) >= 2)
        group = [process, *process.children(recursive=True)]
        for member in group if number == signal.SIGINT else [process]:  # a terminal signals them all
            member.send_signal(number)
        stderr = process.communicate(timeout=20)[1]
        wait_until(lambda: all_gone(group), 10)
    assert process.returncode == 128 + number
    assert "Traceback" not in stderr
    assert "resume" in stderr
    assert "unfinished" in build_c.verify(tmp_path).problems[0]
    assert not list(tmp_path.rglob("*.part"))
    assert_resumes(many_photos, tmp_path, undisturbed)


def test_a_crashed_worker(many_photos, undisturbed, tmp_path):
    with building(many_photos, tmp_path) as process:
        wait_until(lambda: finished_tasks(tmp_path) >= 2)
        children = process.children(recursive=True)
        max(children, key=lambda child: child.cpu_times().user).kill()
        stderr = process.communicate(timeout=20)[1]
        wait_until(lambda: all_gone(children), 10)
    assert process.returncode == 1
    assert "worker" in stderr
    assert not build_c.verify(tmp_path)
    assert_resumes(many_photos, tmp_path, undisturbed)


def test_a_disk_that_is_too_small_or_fills_up(many_photos, undisturbed, tmp_path):
    (tmp_path / "disk").mkdir()
    script = """
        mount -t tmpfs -o size=5m none "$HERE/disk" || exit
        $BUILD --out "$HERE/disk/out" 2> "$HERE/too-small"
        ls -A "$HERE/disk" > "$HERE/left"
        mount -o remount,size=100m "$HERE/disk"
        $BUILD --out "$HERE/disk/out" & build=$!
        until [ -e "$HERE/disk/out/data/fog/5/00002.tar" ]; do sleep 0.01; done
        cat /dev/zero > "$HERE/disk/ballast" 2> /dev/null
        wait $build; status=$?
        cp -r "$HERE/disk/out" "$HERE/out"; exit $status
    """
    result = in_own_mounts(script, HERE=tmp_path, BUILD=" ".join([*CLI, *ARGUMENTS, "--source", str(many_photos)]))
    assert "free" in (tmp_path / "too-small").read_text()
    assert (tmp_path / "left").read_text() == ""
    assert result.returncode == 1
    assert re.search(r"is full: \S+/out/\S+", result.stderr)
    assert not build_c.verify(tmp_path / "out")
    assert_resumes(many_photos, tmp_path / "out", undisturbed)


def test_a_folder_in_use_is_refused(many_photos, undisturbed, tmp_path):
    with building(many_photos, tmp_path, "--workers", "1") as process:
        process.suspend()
        with pytest.raises(BuildCError, match="in use"):
            build_c.build(source=many_photos, out=tmp_path, **OPTIONS)
        process.resume()
        assert process.wait(60) == 0
    assert files(tmp_path) == files(undisturbed)


def test_an_unreadable_image_stops_the_build_or_is_skipped(photos, built, tmp_path):
    source, out = shutil.copytree(photos, tmp_path / "source"), tmp_path / "out"
    bad = source / f"{samples_in(built, 'clean/0')[7]['__key__']}.JPEG"
    bad.write_bytes(bad.read_bytes()[:900])
    with pytest.raises(BuildCError, match=f"{bad.name}.*skip_bad"):
        build_c.build(source=source, out=out, workers=2, **BUILT_OPTIONS)
    assert not out.exists() or not build_c.verify(out)

    build_c.build(source=source, out=out, workers=2, skip_bad=True, **BUILT_OPTIONS)
    assert build_c.verify(out)
    for variant in ("clean/0", "contrast/1", "gaussian_noise/3"):
        expected = [sample["jpg"] for sample in samples_in(built, variant) if bad.stem not in sample["__key__"]]
        assert [sample["jpg"] for sample in samples_in(out, variant)] == expected
    assert bad.stem in (out / "manifest.json").read_text()
    assert bad.stem in (out / "README.md").read_text("utf-8")


def test_installed_read_only_with_no_home_it_compiles_once(photos, built, tmp_path):
    installed = shutil.copytree(
        Path(build_c.__file__).parent, tmp_path / "site/build_c", ignore=shutil.ignore_patterns("__pycache__")
    )
    script = """
        mount --bind "$SITE" "$SITE" && mount -o remount,bind,ro "$SITE" && cd "$SITE" || exit
        unset NUMBA_CACHE_DIR XDG_CACHE_HOME
        HOME="$SITE" NUMBA_DEBUG_CACHE=1 "$PYTHON" -u -c "$PROGRAM" imagenet --source "$SOURCE" --out "$OUT" \
            --corruptions contrast,gaussian_noise --severities 1,3 --shard-size 5 --workers 2
    """
    program = "import multiprocessing as m, build_c.cli as c; m.set_start_method('spawn'); c.main()"
    result = in_own_mounts(
        script, SITE=installed.parent, PYTHON=sys.executable, PROGRAM=program, SOURCE=photos, OUT=tmp_path / "out"
    )
    assert result.stderr.count("Compiling the kernels") == 1, result.stderr
    assert shard_bytes(tmp_path / "out") == shard_bytes(built)
    assert sum("data saved" in line and "colour._contrast_" in line for line in result.stderr.splitlines()) == 1


def test_an_image_too_long_for_the_kernels_is_refused(tmp_path):
    (tmp_path / "source").mkdir()
    Image.new("RGB", (20_000, 2)).save(tmp_path / "source/strip.png")
    with pytest.raises(BuildCError, match=r"strip\.png.*16,384"):
        build_c.build("folder", source=tmp_path / "source", out=tmp_path / "out")


def test_running_out_of_memory_names_the_image_and_the_remedy(tmp_path):
    (tmp_path / "source").mkdir()
    Image.new("L", (6000, 6000)).save(tmp_path / "source/huge.png", compress_level=1)
    program = """import psutil, resource, build_c.builders.tasks as tasks, build_c.cli as cli
def limited(*given, start=tasks._TaskRun):  # once the libraries are loaded
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 100_000_000,) * 2)
    return start(*given)
tasks._TaskRun = limited
cli.main()"""
    arguments = "folder", "--source", "source", "--corruptions", "zoom_blur:1", "--workers", "1"
    result = subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert re.search(r"memory.*huge\.png.*--workers", result.stderr), result.stderr


@pytest.mark.parametrize(("free", "workers"), [(10**11, 4), (5 * 10**8, 2)])
def test_the_default_workers_fit_in_memory(free, workers, photos, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 4)
    monkeypatch.setattr("build_c.builders.estimates.available_memory", lambda: free)
    assert (
        f"{workers} workers"
        in run("imagenet", "--source", photos, "--corruptions", "contrast:1", "--shard-size", 3).err
    )


def test_a_script_needs_no_main_guard(photos, built, tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, build_c\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "print('run')\n"
        f"build_c.build(source={str(photos)!r}, out='out', workers=2, **{BUILT_OPTIONS})\n"
    )
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "run\n"), result.stderr
    assert shard_bytes(tmp_path / "out") == shard_bytes(built)


def test_a_low_limit_on_open_files(photos):
    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))

    for arguments in (["imagenet", "--source", photos, "--limit", "4", "--workers", "2"], ["verify", "imagenet-c"]):
        subprocess.run([*CLI, *arguments], preexec_fn=lower_limit, check=True)
    assert build_c.info("imagenet-c")["shards"] == 192
