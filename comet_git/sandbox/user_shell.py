"""What every process of a trial takes from the user's shell: its network and its tool versions.

Package mirrors, such as PIP_INDEX_URL or `~/.npmrc`, often hold a token and are not passed on.
Shims are resolved where the user started us, so a task's own `.tool-versions` selects nothing. Of
the version managers, only mise is tested.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_SWITCHES = ("NODE_USE_ENV_PROXY", "NODE_USE_SYSTEM_CA")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "AWS_CA_BUNDLE", "CODEX_CA_CERTIFICATE"),
)
_TOOL_VARIABLES = (
    *("JAVA_HOME", "GOROOT", "DOTNET_ROOT", "DEVELOPER_DIR", "LD_LIBRARY_PATH"),
    *("RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "VOLTA_HOME"),
)
# Package managers' download caches, which are reused: they are keyed by name and version, and hold
# no build of the project.
DOWNLOADS = (
    *("PIP_CACHE_DIR", "UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR", "PRE_COMMIT_HOME"),
    *("npm_config_cache", "PNPM_HOME", "YARN_CACHE_FOLDER", "COREPACK_HOME"),
    *("CARGO_HOME", "GOMODCACHE", "GOCACHE"),
)
# Their shims work under any HOME, once they are told where the versions are.
_TOOL_HOMES = {"RUSTUP_HOME": "~/.rustup", "VOLTA_HOME": "~/.volta"}
_LOOPBACK = re.compile(r"(?:^|//|@)(?:localhost|127\.[\d.]+|\[::1\])(?::\d+)?/?$", re.IGNORECASE)
# Each keeps a `shims` folder in its root, which has its name unless this variable moves it.
_MANAGERS = {
    "mise": "MISE_DATA_DIR",
    "asdf": "ASDF_DATA_DIR",
    "pyenv": "PYENV_ROOT",
    "rbenv": "RBENV_ROOT",
    "nodenv": "NODENV_ROOT",
    "goenv": "GOENV_ROOT",
}
_ASDF_VERSION = re.compile(r"^# asdf-plugin: (\S+) (\S+)$", re.MULTILINE)
_MANAGER_SECONDS = 60


def _set(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def proxies(*, loopback: bool = True) -> dict[str, str]:
    """Return the user's proxy variables.

    Without `loopback`, leave out a proxy on this machine, which a container cannot reach.
    """
    found = _set((*_PROXIES, *map(str.lower, _PROXIES), *_SWITCHES))
    return {
        name: value
        for name, value in found.items()
        if loopback or name.upper() == "NO_PROXY" or not _LOOPBACK.search(value)
    }


def certificates() -> dict[str, Path]:
    named = _set(_CERTIFICATES).items()
    return {name: Path(path).absolute() for name, path in named if os.path.exists(path)}


def tool_variables() -> dict[str, str]:
    homes = {name: os.path.expanduser(path) for name, path in _TOOL_HOMES.items()}
    usual = {name: path for name, path in homes.items() if os.path.isdir(path)}
    return usual | _set(_TOOL_VARIABLES)


def local_variables() -> dict[str, str]:
    return {"PATH": search_path(), **_besides_path()}


def local_names() -> set[str]:
    """Return the names of `local_variables`, without asking a version manager for PATH."""
    return {"PATH", *_besides_path()}


def _besides_path() -> dict[str, str]:
    paths = {name: str(path) for name, path in certificates().items()}
    return {**proxies(), **paths, **tool_variables()}


def search_path() -> str:
    """Return PATH, with each version manager's shims replaced by the programs that they run here.

    A shim chooses by HOME and the working folder, and a trial has neither of the user's.
    """
    return _without_shims(os.environ.get("PATH", os.defpath), os.getcwd())


@lru_cache(maxsize=4)
def _without_shims(path: str, _working_folder: str) -> str:
    folders = []
    for entry in path.split(os.pathsep):
        folders += _shim_targets(entry) or [entry]
    return os.pathsep.join(folders)


def _shim_targets(entry: str) -> list[str] | None:
    """Return the folders that a folder of shims leads to, if its manager tells."""
    shims, root = Path(entry), Path(entry).parent
    if shims.name != "shims":
        return None
    for name, variable in _MANAGERS.items():
        if root.name.lstrip(".") == name or root == Path(os.environ.get(variable, "/")):
            program = shutil.which(name) or _find_manager(shims, name)
            return list(dict.fromkeys(_selected(name, program, shims))) if program else None
    return None


def _find_manager(shims: Path, name: str) -> str | None:
    """Find a manager that is not on PATH: in its root, or as what its shims link to."""
    linked = (shim.resolve() for shim in shims.glob("*"))
    places = (shims.parent / "bin" / name, *(path for path in linked if path.name == name))
    return next((str(path) for path in places if path.is_file()), None)


def _selected(name: str, program: str, shims: Path) -> Iterator[str]:
    if name == "mise":
        yield from _ask(program, "bin-paths")
        return
    if name == "asdf":
        folders = _asdf_folders(program, shims)
    else:
        folders = [
            Path(path, "bin") for line in _ask(program, "prefix") for path in line.split(":")
        ]
    # The version `system` is further along PATH already, and must not move up.
    yield from (str(folder) for folder in folders if folder.is_relative_to(shims.parent))


def _asdf_folders(program: str, shims: Path) -> list[Path]:
    """Ask asdf where a shim leads, unless an earlier answer tells already."""
    root, folders = shims.parent, list[Path]()
    unselected: set[tuple[str, str]] = set()
    for shim in sorted(filter(Path.is_file, shims.glob("*"))):
        versions = _ASDF_VERSION.findall(shim.read_text(errors="replace"))
        is_found = any((folder / shim.name).exists() for folder in folders)
        if is_found or (versions and unselected.issuperset(versions)):
            continue
        answer = [Path(path) for path in _ask(program, "which", shim.name)]
        folders += [path.parent for path in answer if path.is_relative_to(root)]
        if not answer:
            # A shim that has outlived its program says nothing of that version.
            for version in versions:
                if Path(root, "installs", *version, "bin", shim.name).exists():
                    unselected.add(version)
    return folders


def _ask(*argv: str) -> list[str]:
    try:
        done = subprocess.run(
            argv, input="", capture_output=True, text=True, timeout=_MANAGER_SECONDS, check=True
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return []
    return [line for line in done.stdout.splitlines() if os.path.isabs(line)]
