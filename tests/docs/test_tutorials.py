"""Each tutorial's commands run as printed, and say what the page says that they do."""

import re

import pytest

from tests.support.programs import CHECKOUT
from tests.support.repos import Repo

TUTORIALS = sorted((CHECKOUT / "docs/tutorials").glob("*.md"))
FAILING = re.compile(r"^(.*?) +# (?:refused|fails)$", re.MULTILINE)
NEXT_BLOCK = "--- next block ---"


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_runs_from_nothing(page, tmp_path):
    blocks = re.findall(r"^```(sh|text)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    commands = [
        FAILING.sub(r"if \1; then exit 9; fi", text) for kind, text in blocks if kind == "sh"
    ]
    # `set -e` lets the first half of an `&&` fail.
    script = f"echo {NEXT_BLOCK}\n".join(commands).replace(" && ", "; ")
    ran = Repo(tmp_path).run("sh", "-ec", f"exec 2>&1\n{script}", env={"EDITOR": "vi"})
    outputs = iter(ran.stdout.split(NEXT_BLOCK))
    for kind, text in blocks:
        if kind == "sh":
            output = next(outputs)
        for line in text.splitlines() if kind == "text" else ():
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(f"^{pattern}$", output, re.MULTILINE), f"{line}\n{output}"


def test_every_link_leads_to_a_page_and_a_heading():
    broken = []
    for page in (*CHECKOUT.glob("*.md"), *(CHECKOUT / "docs").rglob("*.md")):
        prose = re.sub(r"```.*?```|`[^`\n]*`(?!\])", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else ()
            anchors = {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_files_that_the_developers_page_names_exist():
    page = (CHECKOUT / "docs/developing.md").read_text()
    paths = set(re.findall(r"`([a-z.]+/[a-z_./-]*)`", page))
    assert "policy/decide.py" in paths
    roots = (CHECKOUT, CHECKOUT / "comet_git")
    # .tools/ is made by .ci/install-tools.
    assert {p for p in paths if not any((root / p).exists() for root in roots)} <= {".tools/bin"}
