"""Package a Skill's installed files as a zip file whose bytes depend on nothing else."""

import io
import posixpath
import zipfile
from collections.abc import Mapping

from comet_git.model.files import SUBMODULE, Blobs
from comet_git.model.skill import Skill

_ABOVE = ("plugin", "skills")


def zipped(files: Mapping[str, tuple[str, bytes]], compression: int = zipfile.ZIP_STORED) -> bytes:
    """Return a reproducible zip of `files`, which maps each path to its mode and content.

    It is uncompressed by default, since zlib's output differs between builds.
    """
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, (mode, data) in sorted(files.items()):
            info = zipfile.ZipInfo(path.encode(errors="replace").decode())
            info.create_system, info.external_attr = 3, int(mode, 8) << 16
            archive.writestr(info, data, compression)
    return buffer.getvalue()


def package_name(skill: Skill, version: str) -> str:
    return f"{skill.name}-{version}.zip"


def package(skill: Skill, blobs: Blobs) -> bytes:
    """Return a Skill's archive. One that needs files above its folder is nested that deep."""
    depth = max(path.split("/").count("..") for path in skill.files)
    above = _ABOVE[len(_ABOVE) - depth :]
    return zipped(
        {
            posixpath.normpath(posixpath.join(*above, path)): (e.mode, blobs.blob(e.id))
            for path, e in skill.files.items()
            if e.mode != SUBMODULE
        }
    )
