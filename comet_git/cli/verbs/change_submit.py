import sys
from pathlib import Path

import click

from comet_git.cli.changes import INPUT_FILE, answer, name_argument, open_change, read_input
from comet_git.cli.options import json_option
from comet_git.git.committing import write_atomically
from comet_git.loop.change import Change
from comet_git.loop.handoff import blank_handoff_text, read_handoff
from comet_git.loop.steps import require_submittable, submit
from comet_git.model.change import Claim, Handoff, is_loop_path
from comet_git.model.errors import BadInput
from comet_git.model.wording import some
from comet_git.policy.loop_next import needs_new_approach
from comet_git.reports.report import printable


@click.command()
@name_argument
@click.option("--handoff", "file", type=INPUT_FILE, help="Your own review, as YAML or JSON.")
@json_option
def command(name: str | None, file: Path | None, as_json: bool) -> None:
    """Lock HEAD as the candidate. Without --handoff, it asks at the terminal."""
    change = open_change(name)

    def work() -> list[str]:
        with change.editing():
            require_submittable(change)
        submit(change, read_handoff(read_input(file), str(file)) if file else _ask(change))
        root, handoff = change.repo.root, file and file.resolve()
        left = [p for p in change.dirty if not is_loop_path(p) and root / p != handoff]
        return [f"note: not committed, so no part of the candidate: {some(left)}"] * bool(left)

    answer(change, as_json, work)


def _ask(change: Change) -> Handoff:
    items = change.brief().items
    if not sys.stdin.isatty():
        blank = change.repo.state_dir / "handoffs" / f"{change.name}.yaml"
        write_atomically(blank, blank_handoff_text(items))
        message = f"there is no terminal to ask at; review your work in {blank}"
        raise BadInput("no_handoff", message, change.command("submit", "--handoff", str(blank)))
    summary = click.prompt("What did you do?", prompt_suffix=" ", err=True)
    approach = ""
    if needs_new_approach(change.state):
        approach = click.prompt("What is your new approach?", prompt_suffix=" ", err=True)
    claims = (
        Claim(item.id, click.confirm(printable(f"{item.id}: {item.text}\n  Done?"), err=True))
        for item in items
    )
    return Handoff(summary, approach, tuple(claims))
