"""A commit's verdicts, each with its analysis."""

from collections.abc import Mapping

from comet_git.evaluation.analysis import Analysis, analyse
from comet_git.gate.gate import Case, Gate
from comet_git.git.repository import Repository
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput
from comet_git.model.records import Trial
from comet_git.model.values import immutable
from comet_git.model.verdict import INVALID_INPUTS, Judgement
from comet_git.project.project import Project


@immutable
class Survey:
    judgement: Judgement
    analyses: Mapping[str, Analysis]
    """By Skill path. A Skill whose files cannot be read has a verdict, and no analysis."""


def survey(
    gate: Gate,
    project: Project,
    judgement: Judgement,
    *,
    baseline: str | None = None,
    wanted: int | None = None,
    eval_options: tuple[str, ...] = (),
) -> Survey:
    """The options are those of `analyse`."""
    readable = (each.path for each in judgement.verdicts if each.reason_code != INVALID_INPUTS)
    analyses = {
        path: analyse(
            gate, project, path, baseline=baseline, wanted=wanted, eval_options=eval_options
        )
        for path in readable
    }
    return Survey(judgement, analyses)


def eval_options_for(gate: Gate, project: Project) -> tuple[str, ...]:
    """What makes an `eval` speak of this commit. Only HEAD's history is trusted with its set-up."""
    case = Case(project.commit, own=gate.repo.is_ancestor(project.commit, "HEAD"))
    return gate.revision_options(case, project).get("eval", ())


def find_trial(repo: Repository, found: Survey, typed: str) -> tuple[Analysis, Trial]:
    """By its id, or a start of it that no other trial shares."""
    matches = {
        trial.id: (analysis, trial)
        for analysis in found.analyses.values()
        for treatment in analysis.trials
        for trial in analysis.trials_of(treatment)
        if trial.id.startswith(typed)
    }
    if len(matches) == 1:
        return matches.popitem()[1]
    listing = comet("show", "--rev", found.judgement.commit[:12])
    if matches:
        message = f"{len(matches)} trials start with {typed!r}; give more of the id"
        raise BadInput("ambiguous_trial", message, listing)
    message = f"no trial {typed!r} counts at this commit"
    for path, analysis in found.analyses.items():
        for version in (each for each in analysis.versions if not each.current):
            for trial in (*version.skill.trials, *version.control.trials):
                if trial.id.startswith(typed) and repo.has_commit(trial.commit):
                    there = comet("show", "--rev", trial.commit[:12], "--trial", typed, "--", path)
                    raise BadInput("unknown_trial", f"{message}; it is another version's", there)
    raise BadInput("unknown_trial", f"{message}; another version's needs --rev", listing)
