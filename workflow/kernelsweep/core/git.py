"""Another revision of the repository, checked out aside. The repository itself is not changed."""

import os
import subprocess
import tempfile
from pathlib import Path

from kernelsweep.core.errors import InputError

SUBMODULE = "160000"
HOW_TO_FETCH = "a shallow clone, as CI services make, must first get it with `git fetch`"


def git(folder: Path, *arguments: str, **variables: str) -> str:
    command, environment = ["git", "-C", str(folder), *arguments], os.environ | variables
    done = subprocess.run(command, env=environment, capture_output=True, check=False)
    if done.returncode:
        raise InputError(f"git: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def repository_root() -> Path:
    return Path(git(Path(), "rev-parse", "--show-toplevel"))


def commit_of(repository: Path, revision: str) -> str:
    try:
        return git(
            repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )
    except InputError:
        raise InputError(f"{repository} has no revision {revision}; {HOW_TO_FETCH}") from None


def ignored_paths(repository: Path) -> list[Path]:
    """Of a folder that is ignored as a whole, only the folder."""
    listing = git(
        repository,
        "status",
        "--porcelain",
        "--no-renames",
        "--ignored=matching",
        "-unormal",
        "-z",
        GIT_OPTIONAL_LOCKS="0",
    )
    return [Path(line[3:]) for line in listing.split("\0") if line.startswith("!!")]


def check_out(repository: Path, revision: str, target: Path) -> None:
    """What git ignores, such as data and generated headers, is linked in as it is today."""
    commit = commit_of(repository, revision)
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        index = f"{temporary}/index"
        git(repository, "read-tree", "--no-recurse-submodules", commit, GIT_INDEX_FILE=index)
        git(repository, "checkout-index", "--all", f"--prefix={target}/", GIT_INDEX_FILE=index)
    for line in git(repository, "ls-tree", "-r", "-z", commit).split("\0")[:-1]:
        mode, _, its_commit, path = line.split(maxsplit=3)
        if mode == SUBMODULE and (repository / path / ".git").exists():
            check_out(repository / path, its_commit, target / path)
    for ignored in ignored_paths(repository):
        link = target / ignored
        if ignored.name != "__pycache__" and link.parent.is_dir() and not os.path.lexists(link):
            link.symlink_to(repository / ignored)
