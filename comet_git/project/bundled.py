"""The `hooks/`, `schemas/` and `tasks/` folders that ship with the product."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def bundled(*parts: str) -> Path:
    # A wheel carries them inside the package; a checkout has them beside it.
    inside = _PACKAGE / "bundled"
    return (inside if inside.is_dir() else _PACKAGE.parent).joinpath(*parts)
