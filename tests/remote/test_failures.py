import traceback

import pytest
from huggingface_hub import constants

from build_c import BuildCError, pull, push
from tests.hub_standin import OWNER, READER, STRANGER
from tests.remote.folders import files_in
from tests.support import run

pytestmark = pytest.mark.usefixtures("pauses")


def error_of(call, *arguments, **options):
    with pytest.raises(BuildCError) as caught:
        call(*arguments, **options)
    assert caught.value.exit_code == 1
    assert "\n" not in str(caught.value)
    assert "Secret" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    ("token", "repo", "expected"),
    [
        ("", "org/new", "not logged in"),
        ("hf_expiredSecret", "org/new", "hf auth login"),
        ("hf_two Secret\x7fwords", "org/new", "invalid characters"),
        (READER, "org/new", "no permission to write"),
        (READER, "org/private", "no permission to write"),
    ],
)
def test_why_a_push_is_refused(hub, built, monkeypatch, token, repo, expected):
    hub.seed("org/private", {}, private=True)
    monkeypatch.setenv("HF_TOKEN", token)
    assert expected in error_of(push, built, repo)


@pytest.mark.parametrize(
    ("token", "repo", "expected"),
    [
        (OWNER, "org/absent", "repository org/absent"),
        (OWNER, "org/absent@v2", "repository org/absent"),
        (OWNER, "org/private@v2", "revision 'v2'"),
        (OWNER, "org/empty", "manifest.json"),
        ("", "org/private", "not logged in"),
        (STRANGER, "org/private", "no access"),
        (STRANGER, "org/gated", "gated"),
        ("", "org/gated", "hf auth login"),
    ],
)
def test_why_a_pull_is_refused(hub, built, monkeypatch, tmp_path, token, repo, expected):
    hub.seed("org/private", files_in(built), private=True)
    hub.seed("org/gated", files_in(built), gated=True)
    hub.seed("org/empty", {})
    monkeypatch.setenv("HF_TOKEN", token)
    assert expected in error_of(pull, repo, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("method", "pattern", "status", "message"),
    [
        ("POST", "objects/batch", 403, "Private repository storage limit reached"),
        ("POST", "/commit/", 402, "Payment required"),
        ("PUT", "/lfs/", 507, "Insufficient storage"),
    ],
)
def test_over_quota(hub, built, method, pattern, status, message):
    hub.fail(method, pattern, status, times=999, message=message)
    assert f"quota ({message})" in error_of(push, built, "org/set")


def test_a_lasting_server_error_on_a_write_may_mean_a_full_store(hub, other):
    hub.fail("POST", "/commit/", 500, times=999)
    assert "may be full" in error_of(push, other, "org/set")


@pytest.mark.parametrize("refused", ["xet-write-token", "^/xet/"])
@pytest.mark.parametrize(("status", "expected"), [(401, "hf auth login"), (403, "no permission to write")])
def test_a_refusal_under_xet_is_no_network_fault_in_a_push(hub, other, monkeypatch, refused, status, expected):
    hub.use_xet(monkeypatch)
    for method in ("GET", "POST"):
        hub.fail(method, refused, status, times=999)
    assert expected in error_of(push, other, "org/set")


@pytest.mark.parametrize(("status", "expected"), [(401, "hf auth login"), (403, "no permission to read")])
def test_a_refusal_under_xet_is_no_network_fault_in_a_pull(hub, other, monkeypatch, tmp_path, status, expected):
    hub.seed("org/set", files_in(other))
    hub.use_xet(monkeypatch)
    hub.fail("GET", "^/xet/", status, times=999)
    assert expected in error_of(pull, "org/set", out=tmp_path / "out")


def test_offline_is_reported_soon(hub, built, tmp_path, pauses):
    hub.close()
    assert "offline" in error_of(push, built, "org/set")
    assert "offline" in error_of(pull, "org/set", out=tmp_path / "out")
    assert sum(pauses) <= 1


def test_offline_mode_is_named(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE" in error_of(pull, "org/set", out=tmp_path / "out")


def test_a_lasting_rate_limit_is_named_after_growing_pauses(hub, tmp_path, pauses):
    hub.fail("GET", "/api/datasets", 429, times=999)
    assert "rate limit" in error_of(pull, "org/set", out=tmp_path / "out")
    assert pauses == sorted(pauses)
    assert sum(pauses) > 3600  # the Hub counts commits by the hour


def test_the_pause_that_the_hub_asks_for_is_kept(hub, published, tmp_path, pauses):
    hub.fail("GET", "/api/datasets", 429, retry_after=90)
    pull("org/set", out=tmp_path / "out", corruptions="clean")
    assert pauses[0] == 90


def test_the_token_is_in_no_output_and_no_file(hub, built, tmp_path):
    runs = [
        run("push", built, "org/set", "--json"),
        run("pull", "org/set", "--out", tmp_path / "out"),
    ]
    hub.fail("GET", "/api/datasets", 400, message=f"Bad header: Bearer {OWNER}")
    runs.append(run("pull", "org/set", "--out", tmp_path / "out", status=1, env={}))
    assert runs[2].err.endswith("(Bad header: Bearer <token>).\n")
    assert runs[2].err.count("\n") == 1
    written = [*files_in(tmp_path).values(), *hub.repos["org/set"].files.values()]
    assert not any(OWNER.encode() in content for content in written)
    assert not any(OWNER in each.out + each.err for each in runs)
