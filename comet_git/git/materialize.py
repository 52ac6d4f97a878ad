"""Writing raw blobs to disk. Unlike `git archive` or a checkout, no attribute or filter applies."""

import os
from pathlib import Path

from comet_git.model.errors import BadInput
from comet_git.model.files import EXECUTABLE, SUBMODULE, SYMLINK, Blobs, Files


def write_files(files: Files, blobs: Blobs, folder: Path, *, within: Path | None = None) -> None:
    """Write `files` below `folder`. Refuse a `..` or link that leaves `within` (or `folder`)."""
    folder.mkdir(parents=True, exist_ok=True)
    boundary = (within or folder).resolve()
    for path, entry in files.items():
        target = (folder / path).parent.resolve() / Path(path).name
        if not target.parent.is_relative_to(boundary):
            raise BadInput("unsafe_path", f"{path} would be written outside the workspace")
        target.parent.mkdir(parents=True, exist_ok=True)
        if entry.mode == SUBMODULE:
            target.mkdir(exist_ok=True)
            continue
        target.unlink(missing_ok=True)
        if entry.mode == SYMLINK:
            os.symlink(blobs.blob(entry.id), target)
        else:
            with target.open("wb") as file:
                file.writelines(blobs.chunks(entry.id))
            target.chmod(0o755 if entry.mode == EXECUTABLE else 0o644)
