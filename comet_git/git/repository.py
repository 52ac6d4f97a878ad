"""One repository: one runner for Git commands, one pipe for objects."""

import os
import shlex
import signal
import subprocess
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from comet_git.git.objects import CatFileObjects, path_text
from comet_git.model.commands import shell
from comet_git.model.errors import BadInput, CannotCheck

_GIT_FILES = (".git", "HEAD")
"""One of these is at the top of any repository, bare or not."""


class Completed(NamedTuple):
    code: int
    stdout: str
    stderr: str


def _inherited_environment() -> dict[str, str]:
    env = dict(os.environ)
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
        if name in env:
            env[name] = os.path.abspath(env[name])
    # A push sends the real objects, so those are what must be judged.
    env["GIT_NO_REPLACE_OBJECTS"] = "1"
    env["GIT_OPTIONAL_LOCKS"] = "0"
    return env


class Repository:
    def __init__(self, folder: Path | None = None, env: Mapping[str, str] | None = None) -> None:
        self.env = dict(env) if env is not None else _inherited_environment()
        self.root = folder or Path.cwd()
        """The top of the work tree; for a bare repository, its own folder."""
        found = self.attempt(
            "rev-parse",
            "--path-format=absolute",
            "--git-common-dir",
            "--is-bare-repository",
            "--show-prefix",
            "--show-cdup",
        )
        if found.code:
            reason = found.stderr.strip().removeprefix("fatal: ")
            places = (self.root, *self.root.parents)
            exists = any(os.path.exists(place / name) for place in places for name in _GIT_FILES)
            next_step = None if exists else shell("git init")
            raise BadInput("no_repository", f"Git finds no usable repository: {reason}", next_step)
        common, bare, self.prefix, up = [*found.stdout.split("\n"), ""][:4]
        self.common_dir = Path(common)
        self.bare = bare == "true"
        self.root = self.common_dir if self.bare else (self.root / up).resolve()
        self.objects = CatFileObjects(self.start_pipe)

    @property
    def state_dir(self) -> Path:
        """Return the unpushed folder of logs, transcripts, locks and caches of all work trees."""
        return self.common_dir / "comet"

    @property
    def provisional_note(self) -> Path:
        """Return the file that lists the commits of ours which the next may replace."""
        return self.state_dir / "provisional-commits"

    @cached_property
    def own_dir(self) -> Path:
        """Return the Git folder of this work tree alone."""
        return Path(self.git("rev-parse", "--absolute-git-dir"))

    def start_pipe(self, *arguments: str, with_errors: bool = False) -> "subprocess.Popen[bytes]":
        """Start Git. `with_errors` puts its messages, in English, among its output."""
        # In its own group, so that Ctrl-C leaves it alive to save the trials that finished.
        return subprocess.Popen(
            ["git", *arguments],
            cwd=self.root,
            env={**self.env, "LC_ALL": "C"} if with_errors else self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if with_errors else subprocess.DEVNULL,
            process_group=0,
        )

    def attempt(
        self,
        *arguments: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        shielded: bool = False,
    ) -> Completed:
        """Run Git and leave the exit code to the caller. `shielded` keeps Ctrl-C from it."""
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.root,
                env={**self.env, **env} if env else self.env,
                input=stdin,
                capture_output=True,
                process_group=0 if shielded else None,
            )
        except FileNotFoundError as error:
            raise CannotCheck("no_git", f"cannot start Git: {error}") from error
        if done.returncode == -signal.SIGINT:
            raise KeyboardInterrupt
        return Completed(done.returncode, path_text(done.stdout), path_text(done.stderr))

    def git(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """Run Git and return its output without the last newline; `CannotCheck` if it fails."""
        done = self.attempt(*arguments, stdin=stdin, env=env)
        if done.code:
            raise CannotCheck("git_failed", f"git {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout.removesuffix("\n")

    @cached_property
    def _entries(self) -> list[tuple[str, str]]:
        entries = self.git("config", "--list", "-z").split("\0")[:-1]
        return [entry.partition("\n")[::2] for entry in entries]

    @cached_property
    def _settings(self) -> dict[str, str]:
        return dict(self._entries)

    def settings(self, key: str) -> list[str]:
        """Return every value of a Git config key that may be repeated."""
        return [value for name, value in self._entries if name == key]

    def add_setting(self, key: str, value: str) -> None:
        """Give a repeatable key of this clone's config a further value."""
        self._entries.append((key, value))
        self.git("config", "--add", key, value)

    def setting(self, key: str) -> str | None:
        """Return a Git config value. Write the key's first and last parts in lower case."""
        return self._settings.get(key)

    def switch(self, key: str, default: bool) -> bool:
        """Return a boolean setting, as Git reads it."""
        value = self.setting(key)
        if value is None:
            return default
        if value not in ("true", "false"):
            read = self.attempt("config", "--type=bool", "--get", key)
            if read.code:
                message = f"git config {key} must be true or false, not {value!r}"
                mend = shell(shlex.join(["git", "config", key, str(default).lower()]))
                raise BadInput("bad_setting", message, mend)
            value = self._settings[key] = read.stdout.strip()
        return value == "true"

    def remember(self, key: str, value: str) -> None:
        """Store a Git config value, if possible.

        A read-only or busy config only means asking again next time.
        """
        self.attempt("config", key, value)
        self._settings[key] = value

    @property
    def remotes(self) -> list[str]:
        keys = (key for key in self._settings if key.startswith("remote.") and key.endswith(".url"))
        return [key.removeprefix("remote.").removesuffix(".url") for key in keys]

    @property
    def author(self) -> str:
        """Return `Name <email>` for records; empty where Git has no identity."""
        name = self.env.get("GIT_AUTHOR_NAME") or self.setting("user.name")
        email = self.env.get("GIT_AUTHOR_EMAIL") or self.setting("user.email")
        return " ".join(part for part in (name, email and f"<{email}>") if part)

    def require_identity(self) -> None:
        if self.attempt("var", "GIT_COMMITTER_IDENT").code:
            raise BadInput(
                "no_identity",
                "Git does not know who you are: set user.name and user.email",
                shell("git config --global --edit"),
            )

    def commit_at(self, name: str) -> str | None:
        """Return the commit behind a full ref name or an object id, with tags peeled."""
        return self.objects.lookup(f"{name}^{{commit}}")

    def has_commit(self, claimed: str) -> bool:
        """Return whether this clone has the commit with this full id. Any text is safe to pass."""
        return claimed.isalnum() and self.commit_at(claimed) == claimed

    def resolve(self, revision: str) -> str:
        """Return the commit that a revision typed by the user names."""
        if revision == "HEAD" and (head := self.commit_at(revision)):
            return head
        found = self.attempt(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
        )
        if found.code == 0:
            return found.stdout.strip()
        if revision == "HEAD":
            raise BadInput(
                "no_commits",
                "this repository has no commits yet, and only commits are judged",
                shell("git add -A && git commit -m 'First commit'"),
            )
        is_id = len(revision) >= 7 and not revision.strip("0123456789abcdef")
        unfetched = self.remotes and (is_id or revision.partition("/")[0] in self.remotes)
        next_command = "git fetch --all" if unfetched else "git log --oneline -10"
        raise BadInput(
            "bad_revision", f"{revision!r} names no commit in this clone", shell(next_command)
        )

    def branch(self) -> str | None:
        """Return the full name of the branch that HEAD is on."""
        return self.attempt("symbolic-ref", "--quiet", "HEAD").stdout.strip() or None

    def merge_base(self, one: str, other: str) -> str | None:
        if one == other:
            return one
        return self.attempt("merge-base", one, other).stdout.strip() or None

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", older, newer).code == 0

    def commits_editing(self, tip: str, paths: Iterable[str], *options: str) -> list[str]:
        """Return the commits up to `tip` that edited these paths, newest first."""
        specs = [f":(top,literal){'' if path == '.' else path}" for path in paths]
        # Standard input has room for any number, but Git reads it by lines.
        broken = [spec for spec in specs if "\n" in spec or "\r" in spec]
        lines = (tip, "--", *(spec for spec in specs if spec not in broken), "")
        stdin = "\n".join(lines).encode("utf-8", "surrogateescape")
        return self.git("rev-list", *options, "--stdin", "--", *broken, stdin=stdin).split()

    @cached_property
    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def first_parent(self, commit: str) -> str | None:
        """Return None for a root, and for the oldest commit of a shallow clone."""
        parents = self.objects.commit(commit).parents
        return self.commit_at(parents[0]) if parents else None

    def close(self) -> None:
        self.objects.close()
