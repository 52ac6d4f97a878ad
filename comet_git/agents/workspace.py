"""Installing a treatment beside a task's own files, without losing any of those."""

from collections.abc import Mapping
from pathlib import Path

from comet_git.git.materialize import write_files
from comet_git.model.files import Blobs, Files


def add_instructions(workspace: Path, name: str, contract: str | None) -> None:
    """Adds the contract to the end of the program's instructions file."""
    if contract is None:
        return
    path = workspace / name
    readable = path.is_file() and path.resolve().is_relative_to(workspace.resolve())
    earlier = path.read_bytes().rstrip() + b"\n\n" if readable else b""
    # It may be a link, and writing through that would change another file.
    path.unlink(missing_ok=True)
    path.write_bytes(earlier + contract.strip().encode() + b"\n")


def write_plugins(plugins: Mapping[str, Files], blobs: Blobs, folder: Path) -> list[Path]:
    for name, files in plugins.items():
        write_files(files, blobs, folder / name, within=folder)
    return [folder / name for name in plugins]
