"""Keep the files of a Builder's that Git ignores, for its next turn and for the user.

They may hold secrets, so they go into an archive of this clone's, and into no commit.
"""

import os
import tarfile
from collections.abc import Collection
from io import BytesIO
from pathlib import Path

from comet_git.change.agents import tell_if_heard
from comet_git.change.change import Change
from comet_git.change.local_state import local_name
from comet_git.change.work import write_into
from comet_git.git.committing import ignored_in
from comet_git.git.store import BUILDER_FILES, Store
from comet_git.model.files import REGULAR, SYMLINK, FileContent, ancestry
from comet_git.model.wording import some

MOST_MB = 100


def keep_ignored(change: Change, root: Path, paths: Collection[str]) -> None:
    """Replace the archive with these paths of a checkout, the smallest first."""
    store, name = Store(change.repo.state_dir, BUILDER_FILES), local_name(change.state)
    sizes = {path: (root / path).lstat().st_size for path in sorted(paths)}
    buffer, room = BytesIO(), MOST_MB * 2**20
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path in sorted(sizes, key=sizes.__getitem__):
            if sizes[path] <= room and (
                (root / path).is_symlink() or os.access(root / path, os.R_OK)
            ):
                archive.add(root / path, path, recursive=False)
                room -= sizes[path]
        kept = sorted(archive.getnames(), key=lambda path: (path.count("/"), path))
    if kept:
        store.write(name, buffer.getvalue())
        tell_if_heard(f"note: Git ignores the Builder's {_names(kept)}; kept in {store.path(name)}")
    else:
        store.path(name).unlink(missing_ok=True)
    if left := sorted(sizes.keys() - kept):
        tell_if_heard(f"note: not kept, as unreadable or past {MOST_MB} MB in all: {_names(left)}")


def restore_ignored(change: Change, root: Path) -> None:
    """Write the kept files into a checkout, where Git still ignores them and nothing else is."""
    store = Store(change.repo.state_dir, BUILDER_FILES)
    data = store.read(local_name(change.state))
    if data is None:
        return
    files, modes = {}, {}
    with tarfile.open(fileobj=BytesIO(data)) as archive:
        names = archive.getnames()
        fitting = ignored_in(change.repo, root, [path for path in names if _is_free(root, path)])
        for member in archive:
            if member.name not in fitting:
                continue
            if member.issym():
                files[member.name] = FileContent(SYMLINK, os.fsencode(member.linkname))
            elif file := archive.extractfile(member):
                files[member.name] = FileContent(REGULAR, file.read())
                modes[member.name] = member.mode & 0o777
    write_into(root, files)
    for path, mode in modes.items():
        (root / path).chmod(mode)
    if left := sorted(set(names) - fitting):
        # The end of this turn replaces the change's archive.
        aside = store.path(store.add(data))
        tell_if_heard(f"note: the Builder does not get {_names(left)} back; kept in {aside}")


def _is_free(root: Path, path: str) -> bool:
    above = (root / folder for folder in ancestry(path) if folder != path)
    is_blocked = any(folder.is_symlink() or folder.is_file() for folder in above)
    return not (is_blocked or os.path.lexists(root / path))


def _names(paths: list[str]) -> str:
    return some([repr(path) for path in paths])
