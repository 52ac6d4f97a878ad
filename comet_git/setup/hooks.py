"""Installing our hook beside whatever is there, and putting that back.

Git 2.54's config hooks are not used: an older Git, such as a graphical client's own, would skip
them without a word, and the gate must fail closed.
"""

import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import comet_git
from comet_git.git.repository import Repository
from comet_git.model.errors import BadInput
from comet_git.project.bundled import bundled

MARK = b"# Installed by comet-git"
KEPT = ".before-comet"
EARLIER_SETTING = "comet.earlierhookspath"

_HUSKY_BLOCK = re.compile(rb"# >>> comet-git.*?# <<< comet-git\r?\n", re.DOTALL)
_USES_OWN_NAME = re.compile(rb"basename|\$\{0##")
# Those whose mere presence changes nothing. Others are forwarded only where they exist.
_USUAL_HOOKS = """applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit
prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge post-rewrite
pre-auto-gc post-receive post-update"""


class Installed(NamedTuple):
    name: str
    path: Path
    remark: str = ""
    to_commit: str | None = None
    """A tracked file that was changed."""


def hook_name(repo: Repository) -> str:
    return "pre-receive" if repo.bare else "pre-push"


def _hooks_folder(repo: Repository) -> Path:
    return Path(repo.git("rev-parse", "--path-format=absolute", "--git-path", "hooks"))


def _own_folder(repo: Repository) -> Path:
    return repo.state_dir / "hooks"


def _is_ours(path: Path) -> bool:
    return path.is_file() and MARK in path.read_bytes()


def _husky_script(repo: Repository, folder: Path) -> Path | None:
    """Husky resets core.hooksPath at each `npm install`, so we must live in its own script."""
    return folder.parent / "pre-push" if folder.name == "_" and not repo.bare else None


def _server_script(repo: Repository) -> Path | None:
    """Gitea and GitLab rewrite `hooks/pre-receive`, and run every script of a folder instead."""
    if not repo.bare:
        return None
    if (repo.root / "custom_hooks").is_dir() or "@hashed" in repo.root.parts:
        return repo.root / "custom_hooks" / "pre-receive.d" / "comet"
    folder = repo.root / "hooks" / "pre-receive.d"
    return folder / "comet" if folder.is_dir() else None


def _write_script(path: Path, template: str, **values: str) -> None:
    """`values` are shell words."""
    text = re.sub(r"@([A-Z]+)@", lambda m: values[m[1]], bundled("hooks", template).read_text())
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text, errors="surrogateescape")
    draft.chmod(0o755)
    draft.replace(path)


def _write_hook(repo: Repository, path: Path, earlier: str = "''") -> None:
    depth = len(path.relative_to(repo.common_dir).parts) - 1
    _write_script(
        path,
        "hook.sh",
        NAME=hook_name(repo),
        PYTHON=shlex.quote(sys.executable),
        PACKAGE=shlex.quote(comet_git.__file__),
        EARLIER=earlier,
        LFS=f'"${{0%/*}}/{"../" * depth}lfs"' if earlier != "''" else "''",
    )


def install(repo: Repository) -> Installed:
    name, folder = hook_name(repo), _hooks_folder(repo)
    if script := _server_script(repo):
        _write_hook(repo, script)
        return Installed(name, script)
    if script := _husky_script(repo, folder):
        return _install_in_husky(repo, script)
    path = folder / name
    foreign = (path.exists() or path.is_symlink()) and not _is_ours(path)
    renaming_breaks_it = foreign and path.is_file() and _USES_OWN_NAME.search(path.read_bytes())
    if folder != repo.common_dir / "hooks" or renaming_breaks_it:
        return _install_in_front(repo, folder)
    kept = path.with_name(name + KEPT)
    if foreign:
        _keep(path, kept)
    _write_hook(repo, path, f'"${{0%/*}}/{kept.name}"')
    return Installed(
        name, path, f"Your earlier hook runs after it: {kept}" if kept.exists() else ""
    )


def _keep(path: Path, kept: Path) -> None:
    if kept.exists() and kept.read_bytes() != path.read_bytes():
        raise BadInput(
            "hook_conflict",
            f"another tool replaced our hook, and {kept.name} holds an older one. "
            "Merge the two by hand, delete that file, and install again",
            shlex.join(["diff", str(kept), str(path)]),
        )
    path.replace(kept)


def _install_in_husky(repo: Repository, script: Path) -> Installed:
    _write_hook(repo, _own_folder(repo) / "pre-push")
    text = _HUSKY_BLOCK.sub(b"", script.read_bytes()) if script.exists() else b""
    start = text.find(b"\n") + 1 if text.startswith(b"#!") else 0
    script.write_bytes(text[:start] + bundled("hooks", "husky.sh").read_bytes() + text[start:])
    tracked = str(script.relative_to(repo.root)) if script.is_relative_to(repo.root) else None
    return Installed("pre-push", script, "It runs first in husky's script.", tracked)


def _install_in_front(repo: Repository, folder: Path) -> Installed:
    """The hooks folder serves other repositories or is tracked: leave it, and forward to it."""
    name, own = hook_name(repo), _own_folder(repo)
    if folder != own:
        local = repo.attempt("config", "--local", "core.hooksPath").stdout.removesuffix("\n")
        # Relative where it was relative, so that each work tree keeps running its own copy.
        setting = repo.attempt("config", "--type=path", "core.hooksPath").stdout.removesuffix("\n")
        earlier = setting or str(folder)
        existing = {path.name for path in folder.glob("*-*") if "." not in path.name}
        for other in {*_USUAL_HOOKS.split(), *existing, *(["update"] if repo.bare else [])} - {
            name
        }:
            _write_script(own / other, "forward.sh", EARLIER=shlex.quote(f"{earlier}/{other}"))
        (own / "earlier").write_text(earlier)
        repo.git("config", EARLIER_SETTING, local)
    earlier = (own / "earlier").read_text()
    _write_hook(repo, own / name, shlex.quote(f"{earlier}/{name}"))
    repo.git("config", "core.hooksPath", str(own))
    remark = f"This repository's core.hooksPath now points here; the hooks in {earlier} still run."
    return Installed(name, own / name, remark)


def installed_at(repo: Repository) -> Path | None:
    """The script through which Git will reach us."""
    folder = _hooks_folder(repo)
    if script := _husky_script(repo, folder):
        return script if script.exists() and _HUSKY_BLOCK.search(script.read_bytes()) else None
    path = _server_script(repo) or folder / hook_name(repo)
    # pre-commit moves the hook that it finds to `.legacy`, and runs it from there.
    return next((each for each in (path, path.with_suffix(".legacy")) if _is_ours(each)), None)


def uninstall(repo: Repository) -> Path | None:
    path, own = installed_at(repo), _own_folder(repo)
    if path is None:
        return None
    if path.parent == own:
        if earlier := repo.setting(EARLIER_SETTING):
            repo.git("config", "core.hooksPath", earlier)
        else:
            repo.git("config", "--unset", "core.hooksPath")
        repo.attempt("config", "--unset", EARLIER_SETTING)
    elif _is_ours(path):
        path.unlink()
        kept = path.with_name(hook_name(repo) + KEPT)
        if kept.exists() or kept.is_symlink():
            kept.replace(path)
    elif rest := _HUSKY_BLOCK.sub(b"", path.read_bytes()):
        path.write_bytes(rest)
    else:
        path.unlink()
    shutil.rmtree(own, ignore_errors=True)
    return path
