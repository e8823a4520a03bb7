"""Read a source on the Hugging Face Hub. Only the wanted split is downloaded, into the Hub client's cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path, PurePosixPath

from huggingface_hub import HfApi, constants, hf_hub_download, snapshot_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

from build_c.addresses import HubAddress
from build_c.errors import BuildCError, UsageError
from build_c.sources.filenames import CLASS_LIST, folder_of, is_hidden
from build_c.sources.folders import FileTree
from build_c.sources.locations import DiskFile
from build_c.sources.splits import Splits, split_named
from build_c.sources.tree import read_local, select_files, without_other_splits

_OR_LOCAL = "or pass a local copy with --source"


def read_hub(address: HubAddress, wanted: Splits) -> FileTree:
    """Return the files that hold the wanted split of a repository, or of a folder or file in it."""
    with _explaining_failures(address):
        return _read_cache(address, wanted) if constants.HF_HUB_OFFLINE else _download(address, wanted)


def hub_files(address: HubAddress) -> tuple[list[str], Callable[[str], DiskFile]]:
    """Return the names of all files at an address, and a function that downloads one."""
    with _explaining_failures(address):
        if constants.HF_HUB_OFFLINE:
            snapshot = _cached_snapshot(address)
            listed = [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()]
        else:
            listed = HfApi().list_repo_files(address.repo, repo_type="dataset", revision=address.revision)
    folder = folder_of(address.path) if address.path in listed else address.path
    prefix = f"{folder}/" if folder else ""

    def fetch(name: str) -> DiskFile:
        with _explaining_failures(address):
            return _fetch(address, prefix + name)

    inside = (name for name in listed if not address.path or f"{name}/".startswith(f"{address.path}/"))
    return [name.removeprefix(prefix) for name in inside if name != ".gitattributes"], fetch


def _fetch(address: HubAddress, name: str) -> DiskFile:
    path = hf_hub_download(address.repo, name, repo_type="dataset", revision=address.revision)
    return DiskFile(str(Path(path).absolute()))


def _cached_snapshot(address: HubAddress) -> Path:
    return Path(snapshot_download(address.repo, repo_type="dataset", revision=address.revision, allow_patterns=[]))


@contextmanager
def _explaining_failures(address: HubAddress) -> Iterator[None]:
    repo = address.repo
    try:
        yield
    except BuildCError:
        raise
    except GatedRepoError as error:
        page = f"{constants.ENDPOINT}/datasets/{repo}"
        raise BuildCError(
            f"{repo} is gated. Accept its terms at {page} and log in with `hf auth login`, {_OR_LOCAL}."
        ) from error
    except RevisionNotFoundError as error:
        raise UsageError(f"{repo} has no revision {address.revision!r}.") from error
    except RepositoryNotFoundError as error:
        raise BuildCError(
            f"The Hub shows you no dataset {repo}. Check the name, log in with `hf auth login`, {_OR_LOCAL}."
        ) from error
    except Exception as error:  # the client lets the errors of its HTTP library through
        if isinstance(error, OSError) and error.filename:
            raise
        raise BuildCError(
            f"Cannot fetch {repo} from the Hub ({type(error).__name__}). Check the connection and your login "
            f"(`hf auth login`), {_OR_LOCAL}."
        ) from error


def _read_cache(address: HubAddress, wanted: Splits) -> FileTree:
    tree = read_local(_cached_snapshot(address) / address.path, wanted)
    tree.unseen_splits.append("the other splits on the Hub")
    return tree


def _download(address: HubAddress, wanted: Splits) -> FileTree:
    repo, revision, folder = address.repo, address.revision, address.path
    fetch = cache(partial(_fetch, address))
    listed = HfApi().list_repo_files(repo, repo_type="dataset", revision=revision)
    names = [name for name in listed if not is_hidden(name)]
    tree = FileTree()

    # As on disk, one split's folder gets the classes of the whole set.
    parent, slash, last = folder.rpartition("/")
    split = split_named(last)
    if split:
        without_other_splits(tree, [name for name in names if name.startswith(parent + slash)], (split,))
    class_lists = (str(above / CLASS_LIST) for above in PurePosixPath(folder).parents)
    if class_list := next((name for name in class_lists if name in names), None):
        tree.outer_class_list = fetch(class_list)
        if split:
            tree.side_files[f"../{folder}/{CLASS_LIST}"] = tree.outer_class_list

    if folder:
        names = [name for name in names if f"{name}/".startswith(f"{folder}/")]
    select_files(tree, names, wanted, fetch)
    return tree
