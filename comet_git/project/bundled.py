"""The `hooks/`, `schemas/` and `tasks/` folders that ship with the product."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def bundled(*parts: str) -> Path:
    # A wheel carries them inside the package; a checkout has them beside it.
    inside = _PACKAGE / "bundled"
    return (inside if inside.is_dir() else _PACKAGE.parent).joinpath(*parts)


def copy_bundled(folder: Path, target: Path, leave_out: tuple[str, ...] = ()) -> None:
    import shutil

    # pip compiles the scripts that it finds in a package.
    shutil.copytree(folder, target, ignore=shutil.ignore_patterns("__pycache__", *leave_out))
