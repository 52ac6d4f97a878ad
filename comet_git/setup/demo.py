"""The whole story in a scratch repository. Every line of output comes from a real command."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from comet_git.model.errors import CannotCheck
from comet_git.project.bundled import bundled, copy_bundled

SKILL = "skills/release-notes"
_GIT_CONFIG = """\
[user]
name = Demo Author
email = author@example.com
[init]
defaultBranch = main
"""
_INTRODUCTION = """\
No model is involved in this demo, and no key, Docker or network. Its agent is a small script
that reads the installed Skill and runs the commands in it. Everything else is the real thing."""


class _Stage:
    def __init__(self, folder: Path, tell: Callable[[str], None]) -> None:
        self.folder, self.tell = folder, tell
        self.cwd = folder
        programs = folder / "bin"
        programs.mkdir()
        python = shlex.quote(sys.executable)
        for name, start in (("git-comet", f"{python} -P -m comet_git"), ("python3", python)):
            (programs / name).write_text(f'#!/bin/sh\nexec {start} "$@"\n')
            (programs / name).chmod(0o755)
        (folder / "gitconfig").write_text(_GIT_CONFIG)
        self.env = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"} | {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "GIT_CONFIG_GLOBAL": str(folder / "gitconfig"),
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def quietly(self, line: str, *, succeeds: bool = True) -> str:
        done = subprocess.run(
            ["sh", "-c", f"exec 2>&1; {line}"],
            cwd=self.cwd,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if (done.returncode == 0) != succeeds:
            raise CannotCheck("demo_failed", f"`{line}` exited {done.returncode}:\n{done.stdout}")
        return done.stdout

    def show(self, line: str, *, succeeds: bool = True) -> str:
        """Returns the command that the output says to run next."""
        self.tell(f"$ {line}")
        lines = self.quietly(line, succeeds=succeeds).splitlines()
        # One line for each trial would bury the story.
        self.tell("\n".join(f"  {each}" for each in lines if not each.startswith("[")))
        return next((each[6:] for each in lines if each.startswith("next: ")), "")

    def edit(self, old: str, new: str, message: str, file: str = "SKILL.md") -> None:
        path = self.cwd / SKILL / file
        path.write_text(path.read_text().replace(old, new))
        self.quietly(f"git commit -qam {shlex.quote(message)}")


def run_demo(tell: Callable[[str], None], *, keep: bool) -> Path | None:
    """Returns the scratch repository if it is kept."""
    folder = Path(tempfile.mkdtemp(prefix="comet-demo-"))
    try:
        tell(_INTRODUCTION)
        _play(_Stage(folder, tell))
    finally:
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)
    return folder / "author" if keep else None


def _play(stage: _Stage) -> None:
    stage.quietly("git init -q --bare origin.git && git init -q author")
    stage.cwd = stage.folder / "author"
    copy_bundled(bundled("tasks", "release-notes"), stage.cwd / SKILL)
    shutil.copy(bundled("tasks", "no_model_agent.py"), stage.cwd / "agent.py")
    stage.quietly("git remote add origin ../origin.git && git add -A")
    stage.quietly("git commit -qm 'Add the release-notes Skill'")

    stage.tell("\n1. An author sets up the gate, and pushes a Skill that was never evaluated.")
    stage.quietly(stage.show("git comet init --command 'python3 agent.py' --sandbox local"))
    remedy = stage.show("git push -u origin main", succeeds=False)

    stage.tell("\n2. They run the command that the refusal printed, and the push goes through.")
    stage.show(remedy)
    stage.show("git push -u origin main")

    stage.tell("\n3. They edit SKILL.md, and a slip in one step sends the notes to the wrong file.")
    stage.edit("> NOTES.md", "> NOTE.md", "Tidy the steps")
    remedy = stage.show("git push", succeeds=False)

    stage.tell("\n4. They evaluate again. The trials fail, and the run stops once that is sure.")
    stage.show(remedy, succeeds=False)
    stage.show("git push", succeeds=False)

    stage.tell("\n5. They undo the slip. That content already has evidence, so nothing runs again.")
    stage.edit("> NOTE.md", "> NOTES.md", "Write the notes to NOTES.md again")
    stage.show("git push")

    stage.tell(
        "\n6. They tighten a check, with a typo. The kept trials are graded again, and fail."
    )
    task = "evals/breaking-first/task.yaml"
    stage.edit("## Added'", "## Added.*## Fixd'", "Check the last heading too", task)
    report = stage.quietly(stage.show("git comet eval --regrade --no-control", succeeds=False))
    stage.show(report.rpartition("next: ")[2].strip())

    stage.tell("\n7. They fix the check and regrade. Two failed versions have raised the bar.")
    stage.edit("Fixd", "Fixed", "Spell the heading right", task)
    stage.show("git comet eval --regrade --no-control")
    stage.show("git push")

    stage.tell("\n8. A colleague clones, and reads the evidence commit by commit.")
    stage.quietly("git clone -q ../origin.git ../colleague")
    stage.cwd = stage.folder / "colleague"
    stage.show("git comet audit")
