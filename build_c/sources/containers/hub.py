"""Sources on the Hugging Face Hub: the wanted split's files, fetched into the Hub client's cache."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path, PurePosixPath

from huggingface_hub import HfApi, constants, hf_hub_download, snapshot_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

from build_c.console import log
from build_c.errors import BuildCError, UsageError
from build_c.sources.containers.folders import folder_tree
from build_c.sources.containers.locations import File, Stored
from build_c.sources.containers.splits import Preference, split_named, without_other_splits
from build_c.sources.containers.surroundings import CLASS_LIST, Surroundings
from build_c.sources.containers.tree import Tree, base_name, is_hidden

Needed = Callable[[list[str], Preference, Callable[[str], Stored], Surroundings], list[str]]

_ADDRESS = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)(?:@([^/]+))?/?(.*?)/?")
_LOCAL = "or pass a local copy with --source"


def hub_tree(address: str, wanted: Preference, surroundings: Surroundings, needed: Needed) -> Tree:
    """`needed` chooses among the repository's files, and may fetch some to decide."""
    if not (match := _ADDRESS.fullmatch(address)):
        raise UsageError(f"A source on the Hub is written hf://datasets/ORG/NAME, not {address!r}.")
    repo, revision, folder = match.groups()
    log.info(f"Taking the images from {address}.")
    try:
        return _fetch(repo, revision, folder, wanted, surroundings, needed)
    except BuildCError:
        raise
    except GatedRepoError as error:
        page = f"{constants.ENDPOINT}/datasets/{repo}"
        raise BuildCError(
            f"{repo} is gated: accept its terms at {page} and log in with `hf auth login`, {_LOCAL}."
        ) from error
    except RevisionNotFoundError as error:
        raise UsageError(f"{repo} has no revision {revision!r}.") from error
    except RepositoryNotFoundError as error:
        raise BuildCError(
            f"The Hub shows you no dataset {repo}: check the name, log in with `hf auth login`, {_LOCAL}."
        ) from error
    except Exception as error:  # the client lets its HTTP library's errors through
        if isinstance(error, OSError) and error.filename:
            raise
        raise BuildCError(
            f"Cannot fetch {repo} from the Hub ({type(error).__name__}): check the connection and your login "
            f"(`hf auth login`), {_LOCAL}."
        ) from error


def _fetch(
    repo: str, revision: str | None, folder: str, wanted: Preference, surroundings: Surroundings, needed: Needed
) -> Tree:
    if constants.HF_HUB_OFFLINE:
        cached = Path(snapshot_download(repo, repo_type="dataset", revision=revision, allow_patterns=[]))
        if not (cached / folder).is_dir():
            return {base_name(folder): File(str(cached / folder))}
        surroundings.unseen_splits.append("the Hub's other splits, offline")
        return folder_tree(cached / folder, wanted, surroundings)

    @cache
    def fetch(name: str) -> File:
        return File(str(Path(hf_hub_download(repo, name, repo_type="dataset", revision=revision)).absolute()))

    held = [n for n in HfApi().list_repo_files(repo, repo_type="dataset", revision=revision) if not is_hidden(n)]
    above, slash, last = folder.rpartition("/")
    if split := split_named(last):  # it has the classes of the whole set
        without_other_splits([name for name in held if name.startswith(above + slash)], (split,), surroundings)
    lists = (f"{parent}/{CLASS_LIST}".removeprefix("./") for parent in PurePosixPath(folder).parents)
    if class_list := next((name for name in lists if name in held), None):
        surroundings.outer_list = fetch(class_list)
        if split:
            surroundings.side_files[f"../{folder}/{CLASS_LIST}"] = surroundings.outer_list
    names = [name for name in held if f"{name}/".startswith(folder and f"{folder}/")]
    return {name: fetch(name) for name in needed(names, wanted, fetch, surroundings)}
