import traceback

import pytest
from huggingface_hub import constants

from build_c.errors import BuildCError
from build_c.hub.pull import pull
from build_c.hub.push import push
from tests.hub.copies import files_in
from tests.hub_standin import OWNER, READER, STRANGER
from tests.support import run_cli

pytestmark = pytest.mark.usefixtures("pauses")


def sentence(call, *arguments, **options):
    with pytest.raises(BuildCError) as caught:
        call(*arguments, **options)
    assert caught.value.exit_code == 1
    assert "\n" not in str(caught.value)
    assert "Secret" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    ("token", "repo", "expected"),
    [
        ("", "org/new", "You are not logged in"),
        ("hf_expiredSecret", "org/new", "does not accept your token"),
        ("hf_two Secret\x7fwords", "org/new", "characters that no token has"),
        (READER, "org/new", "no permission to write"),
        (READER, "org/private", "no permission to write"),
    ],
)
def test_why_a_push_is_refused(hub, built, monkeypatch, token, repo, expected):
    hub.seed("org/private", {}, private=True)
    monkeypatch.setenv("HF_TOKEN", token)
    assert expected in sentence(push, built, repo)


@pytest.mark.parametrize(
    ("token", "repo", "expected"),
    [
        (OWNER, "org/absent", "no such repository as org/absent"),
        (OWNER, "org/absent@v2", "no such repository as org/absent"),
        (OWNER, "org/private@v2", "no such revision as 'v2'"),
        (OWNER, "org/empty", "has no manifest.json"),
        ("", "org/private", "not logged in"),
        (STRANGER, "org/private", "your account has no access"),
        (STRANGER, "org/gated", "gated, so accept its terms"),
        ("", "org/gated", "accept its terms on its Hub page, then run `hf auth login`"),
    ],
)
def test_why_a_pull_is_refused(hub, built, monkeypatch, tmp_path, token, repo, expected):
    hub.seed("org/private", files_in(built), private=True)
    hub.seed("org/gated", files_in(built), gated=True)
    hub.seed("org/empty", {})
    monkeypatch.setenv("HF_TOKEN", token)
    assert expected in sentence(pull, repo, tmp_path / "out")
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
    assert f"over its quota on the Hub ({message})" in sentence(push, built, "org/set")


@pytest.mark.parametrize("refused", ["xet-write-token", "^/xet/"])
@pytest.mark.parametrize(("status", "expected"), [(401, "does not accept your token"), (403, "no permission to write")])
def test_a_refusal_under_xet_is_no_network_fault_in_a_push(hub, other, monkeypatch, refused, status, expected):
    hub.use_xet(monkeypatch)
    for method in ("GET", "POST"):
        hub.fail(method, refused, status, times=999)
    assert expected in sentence(push, other, "org/set")


@pytest.mark.parametrize(("status", "expected"), [(401, "does not accept your token"), (403, "no permission to read")])
def test_a_refusal_under_xet_is_no_network_fault_in_a_pull(hub, other, monkeypatch, tmp_path, status, expected):
    hub.seed("org/set", files_in(other))
    hub.use_xet(monkeypatch)
    hub.fail("GET", "^/xet/", status, times=999)
    assert expected in sentence(pull, "org/set", tmp_path / "out")


def test_offline_is_reported_soon(hub, built, tmp_path, pauses):
    hub.close()
    assert "offline" in sentence(push, built, "org/set")
    assert "offline" in sentence(pull, "org/set", tmp_path / "out")
    assert sum(pauses) <= 1


def test_offline_mode_is_named(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE" in sentence(pull, "org/set", tmp_path / "out")


def test_a_lasting_rate_limit_is_named_after_growing_pauses(hub, tmp_path, pauses):
    hub.fail("GET", "/api/datasets", 429, times=999)
    assert "limiting requests" in sentence(pull, "org/set", tmp_path / "out")
    assert pauses == [0.5, 1, 2, 4, 8]


def test_the_pause_that_the_hub_asks_for_is_kept(hub, published, tmp_path, pauses):
    hub.fail("GET", "/api/datasets", 429, retry_after=90)
    pull("org/set", tmp_path / "out", corruptions="clean")
    assert pauses[0] == 90


def test_the_token_is_in_no_output_and_no_file(hub, built, tmp_path):
    runs = [
        run_cli("push", built, "org/set", "--json"),
        run_cli("pull", "org/set", "--out", tmp_path / "out"),
    ]
    hub.fail("GET", "/api/datasets", 400, message=f"Bad header: Bearer {OWNER}")
    runs.append(run_cli("pull", "org/set", "--out", tmp_path / "out"))
    assert [run.returncode for run in runs] == [0, 0, 1]
    assert runs[2].stderr.endswith("(Bad header: Bearer <token>).\n")
    assert runs[2].stderr.count("\n") == 1
    written = [*files_in(tmp_path).values(), *hub.repos["org/set"].files.values()]
    assert not any(OWNER.encode() in content for content in written)
    assert not any(OWNER in run.stdout + run.stderr for run in runs)
