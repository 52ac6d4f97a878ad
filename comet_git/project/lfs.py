"""The refusal of files in Git LFS: their content is outside the commit, so no trial gets it."""

import posixpath
from collections.abc import Mapping

from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, join
from comet_git.project.source import Source

_POINTER = b"version https://git-lfs.github.com/spec/"
_MAX_POINTER_BYTES = 1024


def refuse_pointers(source: Source, manifest: Mapping[str, str]) -> None:
    """Raise if a file is an LFS pointer. Content is read only where attributes turn LFS on."""
    folders = {ROOT}
    for path in manifest:
        while (path := posixpath.dirname(path) or ROOT) not in folders:
            folders.add(path)
    if not any(_uses_lfs(source, folder) for folder in sorted(folders)):
        return
    objects = source.snapshot.objects

    def pointers() -> list[str]:
        small = (path for path in manifest if objects.size(manifest[path]) < _MAX_POINTER_BYTES)
        return [path for path in small if objects.blob(manifest[path]).startswith(_POINTER)]

    if found := source.derived("lfs", manifest, pointers):
        more = f" (and {len(found) - 1} more)" if len(found) > 1 else ""
        raise BadInput(
            "lfs_file",
            f"{found[0]}{more} is kept in Git LFS, so the commit holds only a pointer to it; "
            "commit it as a plain file, or list it under skills.ignore",
        )


def _uses_lfs(source: Source, folder: str) -> bool:
    path = join(folder, ".gitattributes")
    if source.snapshot.entry(path) is None and not source.snapshot.stamp(path):
        return False
    return source.once(path, lambda source: b"filter=lfs" in (source.snapshot.read(path) or b""))
