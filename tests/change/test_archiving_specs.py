"""Archiving keeps what others have put in a spec since the change was opened."""

import re
from functools import partial

import pytest

from comet_git.change.spec_updates import OURS, THEIRS, update_spec
from comet_git.change.specs import merge_spec
from comet_git.git.repository import Repository
from comet_git.git.texts import merge_lines

pytestmark = pytest.mark.slow

SPEC = ".comet-git/specs/auth.md"
LOGIN = "## Login\n\n### Right password\n\nLets in.\n"
WRONG = "\n### Wrong password\n\nRefuses.\n"
LOCKED = "\n### Locked account\n\nWaits.\n"
NAMES = ("current.md", "delta.md")
LATER = {"GIT_COMMITTER_DATE": "2099-01-01T00:00:00Z"}


def open_with(loop, name, specs, *, old=False):
    loop.repo.git("switch", "-q", "main")
    loop.ids = ["A1"]
    loop.change("new", name, "--branch", name, "--item", "It holds")
    if old:
        state = loop.file("comet-state.yaml", name)
        state.write_text(re.sub(r"spec_base: .*\n", "", state.read_text()))
        loop.repo.commit()
    for path, text in specs.items():
        loop.repo.write(loop.file(f"specs/{path}", name), text)
    loop.change("confirm")
    loop.build()


def finish(loop, **options):
    loop.submit()
    loop.verify()
    return loop.change("archive", **options)


def on_main(loop, files):
    loop.repo.git("switch", "-q", "main")
    for path, text in files.items():
        loop.repo.write(f".comet-git/specs/{path}", text)
    loop.repo.commit()


def spec(loop, path=SPEC):
    return (loop.repo.path / path).read_text()


def edits(answer):
    return [(edit["action"], edit["section"]) for edit in answer["specs"]]


@pytest.mark.parametrize(("way", "old"), [("merge", False), ("rebase", False), ("merge", True)])
def test_the_second_change_keeps_what_the_first_added(loop, way, old):
    repo = loop.repo
    on_main(loop, {"auth.md": LOGIN})
    open_with(loop, "b", {"auth.md": LOGIN + LOCKED}, old=old)
    open_with(loop, "a", {"auth.md": LOGIN + WRONG})
    finish(loop, code=4)
    loop.change("resume")
    loop.change("archive")
    repo.git("branch", "-f", "main")
    repo.git("switch", "-q", "b")
    repo.git(way, "main", env=LATER)
    assert edits(finish(loop)) == [("replaced", "## Login"), ("kept", "### Wrong password")]
    assert spec(loop) == LOGIN + WRONG + LOCKED


@pytest.mark.parametrize("verified_before", [True, False])
def test_a_rebased_change_with_no_recorded_base_loses_nothing(loop, verified_before):
    on_main(loop, {"auth.md": LOGIN})
    open_with(loop, "b", {"auth.md": LOGIN + LOCKED}, old=True)
    if verified_before:
        loop.submit()
        loop.verify()
    on_main(loop, {"auth.md": LOGIN + WRONG})
    loop.repo.git("rebase", "main", "b", env=LATER)
    if verified_before:
        loop.change("archive")
        assert spec(loop) == LOGIN + WRONG + LOCKED
    else:
        assert "(### Wrong password)" in finish(loop, code=4)["error"]["message"]


def test_a_conflict_pauses_and_its_way_on_keeps_both_changes(loop):
    repo = loop.repo
    on_main(loop, {"auth.md": LOGIN, "api.yaml": "a: 1\nb: 1\nc: 1\n", "x.png": b"\xff0"})
    ours = {"auth.md": LOGIN.replace("in.", "in at once."), "api.yaml": "a: 2\nb: 1\nc: 1\n"}
    open_with(loop, "b", {**ours, "x.png": b"\xff1"})
    theirs = LOGIN.replace("in.", "in for a day.") + WRONG
    on_main(loop, {"auth.md": theirs, "api.yaml": "a: 1\nb: 1\nc: 3\n", "x.png": b"\xff2"})
    repo.git("switch", "-q", "b")
    repo.git("merge", "main")
    paused = finish(loop, code=4)
    assert (paused["error"]["code"], paused["needs_user"]) == ("spec_conflict", True)
    assert "auth.md (### Right password)" in paused["error"]["message"]
    assert (spec(loop), repo.git("status", "--short")) == (theirs, "")

    refused = repo.run("sh", "-c", paused["next"], code=2)
    assert "specs/auth.md:5: this conflict is not resolved" in refused.text
    file, image = loop.file("specs/auth.md", "b"), loop.file("specs/x.png", "b")
    both = f"{OURS}\nLets in at once.\n=======\nLets in for a day.\n{THEIRS}"
    file.write_text(file.read_text().replace(both, "Lets in at once, for a day."))
    repo.run("sh", "-c", f"{image.read_text().splitlines()[1]} > '{image}'")
    repo.follow(refused)
    finish(loop)
    assert spec(loop) == LOGIN.replace("in.", "in at once, for a day.") + WRONG
    assert spec(loop, ".comet-git/specs/api.yaml") == "a: 2\nb: 1\nc: 3\n"
    assert (repo.path / ".comet-git/specs/x.png").read_bytes() == b"\xff1"


def test_every_heading_that_goes_is_named():
    current = "## R\n### Login\n#### Errors\n### Logout\n#### Errors\n## Old\n### Part\nx\n"
    assert merge_spec(current, "## R\n### Login\n#### Errors\nx\n## Old\n", NAMES).edits == [
        ("replaced", "## R"),
        ("removed", "### Logout"),
        ("removed", "#### Errors"),
        ("removed", "## Old"),
        ("removed", "### Part"),
    ]


# Each row has the base, the project's spec, the change's, and the result or the conflicts.
# A `|` is a line break.
MERGES = {
    "apart": ("## A|1|2|3", "## A|x|2|3", "## A|1|2|y", "## A|x|2|y"),
    "the same edit": ("## A|1", "## A|x", "## A|x", "## A|x"),
    "the same line": ("## A|1", "## A|x", "## A|y", ["## A"]),
    "a copy of an edited section": ("## A|1", "## A|x", "## A|1", "## A|x"),
    "a copy of a removed section": ("## A|1|## B|2", "## B|2", "## A|1", "## B|2"),
    "an edit of a removed section": ("## A|1|## B|2", "## B|2", "## A|x", ["## A"]),
    "removing an edited section": ("## A|1", "## A|1|### N|n", "## A", ["## A"]),
    "removing an untouched section": ("## A|1|## B|2", "## A|1|## B|x", "## A", "## B|x"),
    "removing a subsection": ("## A|### P|1", "## A|### P|1|### N|n", "## A|a", "## A|a|### N|n"),
    "removing what gained a part": ("## A|### P|1", "## A|### P|1|#### N", "## A|a", ["### P"]),
    "both add a section": ("", "## A|### P|1", "## A|### Q|2", "## A|### P|1|### Q|2"),
    "both add a subsection": ("## A|a", "## A|a|### P|1", "## A|a|### P|2", ["### P"]),
    "copied after the addition": ("## A|a", "## A|a|### P|1", "## A|### P|1|2", "## A|### P|1|2"),
    "cutting the addition": ("## A|a", "## A|a|### P|1|2", "## A|a|### P|1", ["### P"]),
    "only one has an opening": ("", "## A|a|### P", "## A|### Q", "## A|a|### P|### Q"),
    "deeper": (
        "## A|#### P",
        "## A|#### P|#### Q",
        "## A|#### P|#### R",
        "## A|#### P|#### Q|#### R",
    ),
    "reordered": (
        "## A|### P|### Q",
        "## A|### P|### Q|q",
        "## A|### Q|### P",
        "## A|### Q|q|### P",
    ),
    "a repeated heading": (
        "## A|### S|1",
        "## A|### S|1|### S|2",
        "## A|### S|1|### S|3",
        ["## A"],
    ),
    "code": ("## A|```|### P|```", "## A|```|### P|x|```", "## A|```|### P|y|```", ["## A"]),
    "above the sections": ("# T|1|2|3", "# T|x|2|3", "# T|1|2|y", "# T|x|2|y"),
    "only a title": ("# T|1|## A|1", "# T|x|## A|1", "# T|## A|2", "# T|x|## A|2"),
    "front matter": ("---|a: 1|---", "---|a: 2|---", "---|a: 3|---", ["the front matter"]),
    "no base, and only additions": (None, "## A|1|2", "## A|1|x|2", "## A|1|x|2"),
    "no base, and a line goes": (None, "## A|1|2", "## A|1", ["## A"]),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_three_way_merges(empty_repo, newline):
    by_lines = partial(merge_lines, Repository(empty_repo.path))
    for row, (*versions, expected) in MERGES.items():
        base, current, delta = (text and f"{text}|".replace("|", newline) for text in versions)
        text, conflicts = update_spec(base, current, delta, NAMES, by_lines)
        if isinstance(expected, list):
            assert (conflicts, text.count(OURS)) == (expected, 1), row
        else:
            merged = merge_spec(current, text, NAMES).text
            assert (conflicts, "|".join(filter(None, merged.split(newline)))) == ([], expected), row
