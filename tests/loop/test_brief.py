import pytest
from hypothesis import given
from hypothesis import strategies as st

from comet_git.loop.brief import read_brief
from comet_git.loop.specs import merge_spec
from comet_git.model.errors import BadInput


def items(text, highest=0):
    return [(item.id, item.text) for item in read_brief(text, "brief.md", highest).items]


@pytest.mark.parametrize(
    "text",
    [
        "## Acceptance\n- A1: one more\n- A2: two",
        "# T\n- no item\n## Acceptance criteria:\n\n* one\n  more\n\n* two\n\n## Notes\n- no item",
        "### acceptance\n1. **A1**: one more\n2) **A2:** two\n\nA closing remark.",
        "## Acceptance\n- [ ] a1. one\nmore\n- [x] A2 - two\n<!--\n- hidden\n-->\n-\n",
        "```\n## Acceptance\n- code\n```\n## Acceptance\n### Part\n+ one more\n\n---\n+ two",
        "## Acceptance\n- one more\n## Acceptance (security)\n- two",
        "##Acceptance\n\t- A1: one more\n\t- two",
    ],
)
def test_lists_as_people_type_them(text):
    assert items(text) == [("A1", "one more"), ("A2", "two")]


def test_a_nested_list_belongs_to_its_item_and_ids_are_never_reused():
    text = "## Acceptance\n- A4 paper fits\n  - and A5\n- A2: kept\n"
    assert items(text, highest=6) == [("A7", "A4 paper fits - and A5"), ("A2", "kept")]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("- A1: no heading", "no acceptance items"),
        ("## Acceptance\n- A1: x\n- A1: y", "brief.md:3: A1 is already on line 2"),
        ("## Acceptance\n- A1:", "A1 has no text"),
        ("## Acceptance\n- A1: x\nA2: y", "brief.md:3: start an item with"),
        ("## Acceptance\n<<<<<<< a\n- x\n=======\n- y\n>>>>>>> b", "merge conflicts"),
        ("## Acceptance\n=> A1: x\n- A2: y", "brief.md:2: start an item with"),
        ("## Acceptance\n" + "- x\n" * 201, "more than 200"),
    ],
)
def test_an_ambiguous_brief_is_refused_with_the_cause(text, said):
    with pytest.raises(BadInput, match=said):
        items(text)


PIECES = [
    "\n",
    "\n- ",
    "\n  - ",
    "\n1. ",
    "A1: ",
    "A2.",
    "x",
    "é ",
    "`",
    "\n```",
    "<!--",
    "-->",
    "#",
    "[ ] ",
    "**",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25))
def test_any_text_is_refused_or_keeps_its_ids_once_they_are_written(pieces):
    try:
        brief = read_brief("## Acceptance\n- " + "".join(pieces), "brief.md")
    except BadInput:
        return
    again = read_brief(brief.text, "brief.md", brief.highest)
    assert [item.id for item in again.items] == [item.id for item in brief.items]
    assert again.text == brief.text


def test_a_brief_and_a_handoff_saved_on_windows(loop):
    loop.change("new", "login")
    loop.file("brief.md").write_bytes("\ufeff## Acceptance\r\n- Café opens\r\n".encode())
    assert loop.change("confirm")["acceptance"] == [{"id": "A1", "text": "Café opens"}]
    assert loop.file("brief.md").read_bytes().endswith("- A1: Café opens\r\n".encode())
    handoff = "\ufeff# Mine\r\nsummary: No\r\napproach:\r\n"
    handoff += "items:\r\n- {id: a1, done: Yes, evidence: 1.0}\r\n"
    loop.change("submit", "--handoff", loop.repo.write("handoff.yaml", handoff.encode()))
    assert loop.saved()["handoff"] == {
        "summary": "No",
        "approach": "",
        "items": [{"id": "A1", "done": True, "evidence": "1.0"}],
    }


def test_spec_sections_are_replaced_added_and_removed():
    current = "# Auth\n\nIntro.\n\n## A\n\nOld.\n```\n## B\n```\n\n## B\n\nGoes.\n"
    delta = "# Auth\n\n## B\n\n## C\nNew.\n"
    merged = merge_spec(current, delta)
    assert merged == "# Auth\n\nIntro.\n\n## A\n\nOld.\n```\n## B\n```\n\n## C\nNew.\n"
    assert merge_spec(merged, delta) == merged


def test_a_terminal_that_lacks_a_letter_still_gets_the_line(loop):
    loop.change("new", "login", "--item", "Café opens")
    shown = loop.repo.comet("change", "confirm", env={"PYTHONIOENCODING": "ascii"})
    assert "A1  Caf\\xe9 opens" in shown.text
