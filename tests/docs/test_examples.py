"""Each config and task that the manual shows can be typed as it stands."""

import re
from pathlib import Path

import pytest
import yaml

from comet_git.project.documents import read_yaml
from comet_git.project.schemas import schema

ROOT = Path(__file__).parents[2]


def examples():
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))):
        for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)):
            keys = set(document) if isinstance(document := yaml.safe_load(text), dict) else {""}
            if "prompt" in keys:
                yield pytest.param("task", text, id=f"{page.stem}-{number}")
            elif keys <= set(schema("config")["properties"]):
                whole = text if "version" in keys else f"version: 1\n{text}"
                yield pytest.param(
                    "config", whole.replace("AAAA...", "A" * 68), id=f"{page.stem}-{number}"
                )


@pytest.mark.parametrize(("kind", "text"), list(examples()))
def test_an_example_is_read_whole(kind, text):
    assert read_yaml(text.encode(), f"{kind}.yaml", kind).keys() == yaml.safe_load(text).keys()


def test_a_number_of_approvers_may_stand_in_braces():
    text = b"version: 1\ngate: {require_approval: {publish: 2}}"
    assert read_yaml(text, "config.yaml", "config")["gate"] == {"require_approval": {"publish": 2}}
