"""`status`: judge every Skill, with no network."""

from collections.abc import Sequence

from msgspec.structs import replace

from comet_git.gate.gate import Gate
from comet_git.gate.judging import judge
from comet_git.gate.scope import Scope
from comet_git.model.codec import encode
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import Exit
from comet_git.model.skill import count_kinds
from comet_git.model.verdict import CommitVerdict
from comet_git.model.wording import count, short, some
from comet_git.output.report import Report
from comet_git.output.standing import lacks_worth, unmeasured_lines
from comet_git.output.verdicts import judged_report, judgement_lines, status_totals

MOST_UNREAD = 10


def status_report(
    gate: Gate, skills: Sequence[str], *, at_head: bool, everything: bool, as_json: bool
) -> Report:
    """Return the report of `status`. A refusal exits 0 here, but an unreadable file does not."""
    from comet_git.project.unread_evals import unread_evals
    from comet_git.project.worktree import commit_command, uncommitted_inputs

    project, judgement = gate.project, judge_skills(gate, skills)
    notes = []
    if at_head and (edited := uncommitted_inputs(project, skills)):
        # An `eval` would only stop and ask for this commit.
        judgement = replace(judgement, next=commit_command(project, edited))
        notes.append(f"not committed, so not judged: {some(edited)}")
    if not judgement.allowed and gate.ledger.tip is None and gate.repo.remotes:
        notes.append("this clone has no ledger; `git comet evidence sync` fetches the remote's")
    unread = unread_evals(project, list(map(project.find, skills)) or None)
    shown = unread if everything else unread[:MOST_UNREAD]
    notes += [evals.reason for evals in shown]
    if more := len(unread) - len(shown):
        notes.append(f"and {more} more that look like evals; `git comet status --all` lists them")

    place = "in the work tree" if project.is_preview else f"at {short(project.commit)}"
    if judgement.verdicts:
        judged = count_kinds(verdict.kind for verdict in judgement.verdicts)
        lines = [f"{judged} {place}: {status_totals(judgement)}"]
    elif checks := project.config.loop.checks:
        lines = [f"{count(len(checks), 'check')} {place}"]
        if advisory := sum(check.advisory for check in checks):
            lines[0] += f" ({advisory} advisory, not listed)"
        if not gate.policy.require_checks:
            lines[0] += "; `git comet verify` runs them, and a push needs no pass of them"
    elif project.has_config and not project.config.agent:
        lines = [f"No checks {place}. Add them under loop.checks in {CONFIG_PATH}."]
    else:
        lines = [f"No Skills {place}. A Skill is a folder with a SKILL.md."]
    lines += judgement_lines(judgement, everything=everything)
    if at_head and not project.is_preview:
        lines += unmeasured_lines(
            [project.handle(verdict.name) for verdict in filter(lacks_worth, judgement.verdicts)]
        )
    lines += [f"note: {note}" for note in (*project.warnings, *notes)]
    report = judged_report(judgement, lines, as_json=as_json)
    report = replace(report, data={**report.data, "changes": [], "unread_evals": encode(unread)})
    return report if report.exit is Exit.BAD_INPUT else replace(report, exit=Exit.OK, error=None)


def judge_skills(gate: Gate, skills: Sequence[str]) -> CommitVerdict:
    """Judge the Skills that the user named, or all that are gated."""
    only = tuple(dict.fromkeys(map(gate.project.find, skills))) or None
    scope = Scope(only=only, own=True, binding=False).in_this_shell()
    return judge(gate.with_fast_reader(skills), scope)
