"""Sources on the Hugging Face Hub: the wanted split's files, fetched into the Hub client's cache."""

import re
from pathlib import Path

from huggingface_hub import HfApi, constants, hf_hub_download, snapshot_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

from build_c.console import say
from build_c.errors import BuildCError, UsageError
from build_c.sources.locations import File
from build_c.sources.splits import Preference
from build_c.sources.tree import Tree, is_hidden, walk
from build_c.sources.unpacking import needed_files

_ADDRESS = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)(?:@([^/]+))?/?(.*?)/?")
_LOCAL = "or pass a local copy with --source"


def hub_tree(address: str, wanted: Preference) -> Tree:
    if not (match := _ADDRESS.fullmatch(address)):
        raise UsageError(f"A source on the Hub is written hf://datasets/ORG/NAME, not {address!r}.")
    repo, revision, folder = match.groups()
    say(f"Taking the images from {address}.")
    try:
        return _fetch(repo, revision, folder, wanted)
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


def _fetch(repo: str, revision: str | None, folder: str, wanted: Preference) -> Tree:
    if constants.HF_HUB_OFFLINE:
        cached = Path(snapshot_download(repo, repo_type="dataset", revision=revision, allow_patterns=[]))
        return walk(cached / folder, wanted)
    names = HfApi().list_repo_files(repo, repo_type="dataset", revision=revision)
    names = [name for name in names if f"{name}/".startswith(folder and f"{folder}/") and not is_hidden(name)]
    return {
        name: File(str(Path(hf_hub_download(repo, name, repo_type="dataset", revision=revision)).absolute()))
        for name in needed_files(names, wanted)
    }
