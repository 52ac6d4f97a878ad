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
from comet_git.git.store import BUILDER_FILES, Store
from comet_git.model.files import EXECUTABLE, REGULAR, SYMLINK, FileContent, ancestry
from comet_git.model.wording import some

MOST_MB = 100


def keep_ignored(
    change: Change, root: Path, paths: Collection[str], tracked: Collection[str]
) -> None:
    """Replace the archive with these paths of a checkout."""
    store, name = Store(change.repo.state_dir, BUILDER_FILES), local_name(change.state)
    folders = {folder for path in tracked for folder in ancestry(path)}
    # A folder of them is kept whole or not at all: half of a build would only mislead.
    groups: dict[str, list[str]] = {}
    for path in sorted(paths):
        top = min((above for above in ancestry(path) if above not in folders), key=len)
        groups.setdefault(top, []).append(path)
    sizes = {top: sum((root / path).lstat().st_size for path in groups[top]) for top in groups}
    buffer, room, kept = BytesIO(), MOST_MB * 2**20, []
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for top in sorted(groups, key=sizes.__getitem__):
            room -= sizes[top]
            if room < 0:
                break
            kept.append(top)
            for path in filter(lambda path: _can_be_read(root / path), groups[top]):
                archive.add(root / path, path, recursive=False)
    if kept:
        store.write(name, buffer.getvalue())
        tell_if_heard(f"note: Git ignores the Builder's {some(kept)!r}; kept in {store.path(name)}")
    else:
        store.path(name).unlink(missing_ok=True)
    if left := sorted(groups.keys() - kept):
        tell_if_heard(f"note: ignored files past {MOST_MB} MB are not kept: {some(left)!r}")


def _can_be_read(path: Path) -> bool:
    return path.is_symlink() or os.access(path, os.R_OK)


def restore_ignored(change: Change, root: Path) -> None:
    """Write the kept files into a checkout, where nothing else is by now."""
    data = Store(change.repo.state_dir, BUILDER_FILES).read(local_name(change.state))
    if data is None:
        return
    files = {}
    with tarfile.open(fileobj=BytesIO(data)) as archive:
        for member in archive:
            above = (root / folder for folder in ancestry(member.name) if folder != member.name)
            if os.path.lexists(root / member.name) or any(map(_is_no_folder, above)):
                continue
            if member.issym():
                files[member.name] = FileContent(SYMLINK, os.fsencode(member.linkname))
            elif file := archive.extractfile(member):
                mode = EXECUTABLE if member.mode & 0o100 else REGULAR
                files[member.name] = FileContent(mode, file.read())
    write_into(root, files)


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or path.is_file()
