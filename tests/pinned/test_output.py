"""The exact output of the reports. COMET_TEST_REWRITE=1 rewrites the files in golden/.

The repositories are stored and the clock is stopped, so ids, times and figures are pinned too.
"""

import difflib
import json
import os
import re
import shlex
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from comet_git import __version__
from tests.support.repos import BROKEN, Repo

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
COMPATIBILITY = HERE.parent / "compatibility"
REWRITE = bool(os.environ.get("COMET_TEST_REWRITE"))
# After the last stored record, and before any waiver expires.
NOW = datetime(2027, 1, 2, tzinfo=UTC)
LEDGER = "refs/comet/evidence"

STORED = {
    "format-1": COMPATIBILITY / "format-1.bundle",
    "release": COMPATIBILITY / "release-c3d4502.bundle",
    "demo": HERE / "stored/demo.bundle",
    "no-receipts": HERE / "stored/no-receipts.bundle",
    "troubles": HERE / "stored/troubles.bundle",
}

# Repository, then golden file, then its commands. Files written under out/ are pinned too.
COMMANDS = {
    "format-1": {
        "status": ["status", "gate", "eval --plan"],
        "show": ["show", "show broken"],
        "audit": ["audit", "audit --format csv", "audit HEAD~1..HEAD --json"],
        "releases": ["releases", "releases --json", "evidence check ../evidence.zip"],
        "change": ["git switch -q logout", "status", "change next", "change next --json"],
    },
    "release": {
        "status": ["status", "status carried excused --json", "eval --plan", "doctor --offline"],
        "gate": ["gate --annotate --summary out/summary.md --junit out/gate.xml"],
        "show": ["show", "show excused", "show carried", "show purged"],
        "audit": ["audit", "audit --skill plain --tag 'skills/*'"],
        "audit-page": ["audit HEAD~3..HEAD -o out/audit.html"],
        "releases": [
            "releases",
            "evidence check ../evidence.zip",
            "evidence check ../evidence.zip --json",
            "evidence check ../evidence.zip --installed skills/plain",
        ],
        "change": ["git switch -q logout", "change next", "gate --base main"],
    },
    "demo": {
        "show": [
            "show release-notes",
            "show release-notes --rev HEAD~2",
            "show five-phase",
            "show five-phase --format markdown",
            "show --trial {five-phase}",
        ],
        "show-page": ["show five-phase --no-transcripts -o out/skill.html"],
        "compare": ["compare HEAD~5 HEAD~4", "compare HEAD~4 HEAD~1 --format markdown"],
        "audit": ["audit HEAD~1"],
    },
    "no-receipts": {
        "audit": ["audit", "audit --json", "audit --format csv", "audit -o out/audit.html"],
    },
    "troubles": {
        "status": ["status", "status --json", "status greet --rev v1", "doctor --offline --json"],
        "plan": ["eval --plan", "eval untried --plan --json"],
        "gate": [
            "gate --annotate --summary out/summary.md --junit out/gate.xml",
            "gate v1 --json",
            "gate HEAD~1 --ref refs/heads/main --base HEAD~2",
        ],
        "survey": ["show", "show crashes untried --format markdown", "show --format junit"],
        "survey-json": ["show crashes untried --json"],
        "survey-page": ["show crashes no-tool untried --no-transcripts -o out/survey.html"],
        "show": [
            "show greet --baseline v1",
            "show greet --rev v1",
            "show no-tool",
            "show wrong",
            "show wrong --no-transcripts",
            "show crashes",
            "show picky",
            "show untried",
        ],
        "show-markdown": [
            "show greet --baseline v1 --format markdown",
            "show wrong --format markdown",
            "show picky --format markdown",
        ],
        "show-junit": ["show wrong --format junit", "show crashes --format junit"],
        "show-json": ["show greet --baseline v1 --json"],
        "show-page": ["show greet --rev v1 --baseline v1~1 -o out/skill.html"],
        "trial": [
            "show --trial {greet}",
            "show --trial {crashes}",
            "show --trial {no-tool} --no-transcripts",
            "show --trial {wrong} --json",
            "show --trial {wrong} --format html",
            "show --trial {wrong} --files out/left",
        ],
        "compare": [
            "compare v1~1 v1",
            "compare v1 HEAD",
            "compare v1 HEAD --format markdown",
            "compare v1 HEAD greet --json",
        ],
        "audit": [
            "audit",
            "audit v1",
            "audit --status got_past_gate --skill greet",
            "audit --tag 'v*'",
            "audit --since 2026-12-01 --until 2026-12-02",
            "audit --format csv",
        ],
        "audit-json": ["audit HEAD~1 --json"],
        "audit-page": ["audit -o out/audit.html"],
        "export": ["export atif no-tool -o out/atif"],
    },
}


def restore(name, folder):
    """A clone of a stored repository, with its ledger, local files and exported evidence."""
    bundle = STORED[name]
    remote = Repo.create(folder / "origin.git", "--bare")
    remote.git("fetch", "-q", bundle, "refs/*:refs/*")
    clone = remote.clone(folder / "clone")
    clone.git("fetch", "-q", "origin", f"{LEDGER}:{LEDGER}")
    if bundle.with_suffix(".local.zip").exists():
        shutil.unpack_archive(bundle.with_suffix(".local.zip"), clone.path / ".git/comet")
    if bundle.with_suffix(".evidence.zip").exists():
        shutil.copy(bundle.with_suffix(".evidence.zip"), folder / "evidence.zip")
    clone.env = {"COMET_TEST_NOW": str(NOW.timestamp()), "TZ": "UTC"}
    return clone


def first_trial(repo, skill):
    """The lowest id among the trials that ran with this Skill."""
    ids = []
    records = repo.git("grep", "-l", f'"skills/{skill}"', LEDGER, "--", "trial")
    for record in records.splitlines():
        trial = json.loads(repo.git("show", record))["predicate"]
        if (trial["skill"], trial["treatment"]) == (f"skills/{skill}", "skill"):
            ids.append(trial["id"])
    return min(ids)


def transcript(repo, line):
    """The command, its streams and exit code, and the files that it wrote."""
    line = re.sub(r"\{([\w-]+)\}", lambda match: first_trial(repo, match[1]), line)
    if not line.startswith("git "):
        line = f"git comet {line}"
    out = repo.path / "out"
    out.mkdir()
    result = repo.run(*shlex.split(line), code=None)
    printed = result.stdout
    if "--json" in line:
        # JSON comes as one line, which makes a poor diff.
        printed = re.sub(r'([]}],) (?=["{])', r"\1\n ", printed)
    text = f"$ {line}\n{printed}"
    if result.stderr:
        text += f"[stderr]\n{result.stderr}"
    text += f"[exit {result.code}]\n"
    for path in sorted(out.rglob("*")):
        if path.is_file():
            text += f"[file {path.relative_to(repo.path)}]\n{path.read_text()}\n"
    shutil.rmtree(out)
    return text + "\n"


def masked(text, folder):
    """The text without CSS, or what depends on the machine or the product's version."""
    text = re.sub(r"<style>.*?</style>", "<style/>", text, flags=re.DOTALL)
    text = text.replace(str(folder), "FOLDER").replace(os.environ["TMPDIR"], "TMPDIR")
    text = re.sub(r'git version [^"\n]+', "git version GIT", text)
    text = re.sub(r'confined by [^"\n]+', "confined by KERNEL", text)
    text = re.sub(r"(?m)^(open +to read: the system).*", r"\1, TOOLS", text)
    text = re.sub(r'("open": \{\s*"read": )\[[^]]*\]', r'\1["TOOLS"]', text)
    for token in re.findall(r"::stop-commands::(\w+)", text):
        text = text.replace(token, "RANDOM")
    number = re.escape(__version__)
    return re.sub(rf"(comet-git\W{{1,3}}){number}", r"\1VERSION", text)


def assert_pinned(name, text):
    golden = HERE / "golden" / f"{name}.txt"
    if REWRITE:
        golden.parent.mkdir(parents=True, exist_ok=True)
        golden.write_text(text, encoding="utf-8")
    expected = golden.read_text(encoding="utf-8")
    if text != expected:
        lines = difflib.unified_diff(
            expected.splitlines(keepends=True), text.splitlines(keepends=True), str(golden), "now"
        )
        pytest.fail(f"{''.join(lines)}\nIf intended, set COMET_TEST_REWRITE=1.", pytrace=False)


def cases():
    for stored, goldens in COMMANDS.items():
        for name in goldens:
            yield stored, name


@pytest.mark.parametrize(("stored", "name"), list(cases()))
def test_a_report_is_as_pinned(stored, name, tmp_path):
    repo = restore(stored, tmp_path)
    text = ""
    for line in COMMANDS[stored][name]:
        text += transcript(repo, line)
    assert_pinned(f"{stored}/{name}", masked(text, tmp_path))


def test_a_hooks_refusal_is_as_pinned(tmp_path):
    repo = restore("troubles", tmp_path)
    repo.git("switch", "-q", "-c", "topic", "HEAD~1")
    repo.skill(step=f"{BROKEN}; true", task=None)
    repo.env["GIT_AUTHOR_DATE"] = repo.env["GIT_COMMITTER_DATE"] = NOW.isoformat()
    repo.commit("Edit greet")
    text = transcript(repo, "hooks install")
    for pushed in ("topic", "main:refs/tags/v2"):
        refusal = repo.push("origin", pushed, code=1).stderr
        # The last line is Git's own.
        text += f"$ git push origin {pushed}\n{refusal.partition('error: failed to push')[0]}\n"
    assert_pinned("troubles/push", masked(text, tmp_path))
