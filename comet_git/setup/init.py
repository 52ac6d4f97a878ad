"""`init`: get a repository ready. Running it again changes only what it is asked to."""

import contextlib
import shlex
import shutil
from dataclasses import dataclass, field
from typing import Any

import click
from msgspec.structs import replace

from comet_git.agents.environment import model_problem
from comet_git.agents.start import likely_agent
from comet_git.change import unfinished_at_head
from comet_git.gate import (
    ANSWER_VARIABLES,
    UnlistedVariables,
    adoption_first,
    open_context,
)
from comet_git.git.repository import Repository
from comet_git.git.store import write_atomically
from comet_git.git.worktree import ignored, uncommitted
from comet_git.hooks.install import install_hook
from comet_git.model.agent import AgentConfig, AgentKind
from comet_git.model.agent_kinds import KINDS
from comet_git.model.codec import decode, encode
from comet_git.model.commands import Command, chain, comet
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, escaped, is_within
from comet_git.model.policy import CarryLimit, Confidence
from comet_git.model.records import Run
from comet_git.model.sandbox import SandboxKind
from comet_git.model.skill import count_kinds
from comet_git.model.verdict import ADOPTED_WITH_FAILURES
from comet_git.model.wording import count, some
from comet_git.output.report import Report, columns, one_line
from comet_git.project.bundled import bundled, copy_bundled
from comet_git.project.loop_skill import LOOP_SKILL, unedited_copies
from comet_git.project.project import Project, Projects
from comet_git.project.worktree import commit_command, worktree_project
from comet_git.setup.adopting import adopt
from comet_git.setup.agent_choice import kind_of_program, pin_model
from comet_git.setup.choices import Choices, ask
from comet_git.setup.ci import ci_files, trials_branch_push
from comet_git.setup.config_file import (
    NEW_CHECKS_CONFIG,
    UNSEEN_KEYS,
    Settings,
    current_config,
    excluded_in,
    write_settings,
)
from comet_git.setup.guide_files import free_guide_name, ungated_guide_files
from comet_git.setup.suggestions import (
    USUAL_SHARE,
    suggest,
    suggestions_json,
    suggestions_within,
)
from comet_git.setup.usual_checks import PRE_COMMIT_CHECK, PRE_COMMIT_CONFIG, Proposal, usual_checks
from comet_git.setup.variables import ASK, answer_without_config, list_variables

MOST_LINES = 15
_NOTHING_TO_ASK = "No variable lacks an answer."


@dataclass
class Initialized:
    """What there is to tell the user, and the files to commit."""

    lines: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    check_rows: list[str] = field(default_factory=list)
    """The commands of the checks that were written, to show if there is room."""
    after_commit: Command | None = None


def initialize(repo: Repository, choices: Choices, *, may_ask: bool) -> Report:
    """Set up the repository. With `may_ask`, a first run asks for the choices that are open."""
    if choices == Choices(env=(ASK,)) and (repo.bare or current_config(repo) is None):
        return Report(
            answer_without_config(repo) or [_NOTHING_TO_ASK], {"files": [], "suggestions": []}
        )
    only_env = choices == Choices(env=choices.env, ci_env=choices.ci_env) and choices != Choices()
    if not (only_env and current_config(repo)):
        return _set_up(repo, choices, may_ask=may_ask)
    done = Initialized(list_variables(repo, choices.env, choices.ci_env), [CONFIG_PATH])
    data = {"files": done.files, "suggestions": []}
    return Report(done.lines or [_NOTHING_TO_ASK], data, _next(_reread(repo), done))


def _set_up(repo: Repository, choices: Choices, *, may_ask: bool) -> Report:
    before, project = current_config(repo), _reread(repo)
    if choices.pre_commit and not project.snapshot.peek(PRE_COMMIT_CONFIG):
        raise BadInput("usage", f"--pre-commit needs a {PRE_COMMIT_CONFIG}", comet("init"))
    proposal = _propose_checks(project, choices)
    has_code = any(not name.startswith(".") for name in project.snapshot.children(ROOT))
    needs_agent = bool(project.gated_skills or project.config.agent or not has_code)
    if before is None and may_ask:
        ask(choices, project, _check_rows(proposal.loop), needs_agent=needs_agent)
    done, has_agent = Initialized(files=[CONFIG_PATH]), needs_agent or choices.need_agent
    if has_agent:
        config = _write_config(repo, choices, _words(choices.command), done)
    else:
        config = _write_plain_config(repo, choices)
    if ignored(repo, [CONFIG_PATH]):
        repo.git("add", "--force", "--intent-to-add", "--", CONFIG_PATH)
    if choices.loop_skill:
        _install_loop_skill(repo, AgentKind(config["agent"]["kind"]), done)
    elif choices.loop_skill is False:
        _remove_loop_skill(project, done)
    # Before adopting, since a hook manager's files may belong to a Skill at the root.
    if choices.hook:
        _install_hook(repo, done)
    guide = _gate_guides(repo, done) if choices.guides else None
    if choices.guides is False and project.config.guides:
        write_settings(repo, {("guides",): {}})
        done.lines.append(f"No longer gating {some(list(project.config.guides))}.")
    if has_agent:
        _choose_judging(repo, choices.judged_tasks, done)
    for service in choices.ci:
        _write_ci(repo, service, config.get("agent", {}), done)
    _choose_adoption(repo, choices.adopt, guide, done, is_new=before is None)
    _write_checks(repo, proposal, choices, done)
    asks = before is None and may_ask and proposal.loop.get("checks") and choices.checks
    said = list_variables(repo, (*choices.env, ASK) if asks else choices.env, choices.ci_env)
    done.lines[-1:-1] = said  # The checks' rows follow the last line.
    verb = "Kept" if current_config(repo) == before else "Wrote"
    chosen = (
        f": agent {config['agent']['kind']}, sandbox {config['sandbox']['kind']}"
        if has_agent
        else ""
    )
    done.lines.insert(0, f"{verb} {CONFIG_PATH}{chosen}.")
    return _report(_reread(repo), done, is_new=before is None)


def _reread(repo: Repository) -> Project:
    return worktree_project(Projects(repo))


def _words(line: str | None) -> list[str]:
    try:
        return shlex.split(line or "")
    except ValueError as error:
        raise click.UsageError(f"--command: {error}") from error


def _pending(repo: Repository, done: Initialized) -> list[str]:
    edited = uncommitted(repo)
    return [file for file in done.files if any(is_within(path, file) for path in edited)]


def _report(project: Project, done: Initialized, *, is_new: bool) -> Report:
    repo, config, lines = project.projects.repo, project.config, done.lines
    if not (config.loop.checks or config.agent or _declines_checks(project)):
        example = "{loop: {checks: [{id: tests, run: ./run-tests}]}, gate: {require_checks: true}}"
        lines.append(f"Found no checks. Add yours to the config, like this: {example}")
    suggestions, hints = suggest(repo, project), []
    if is_new and project.snapshot.peek(PRE_COMMIT_CONFIG) and not _has_pre_commit(project):
        hints.append("To require your pre-commit hooks on all files: git comet init --pre-commit")
    # The last line is `next:`.
    room = MOST_LINES - 1 - len(lines) - len(hints)
    if len(done.check_rows) + bool(suggestions) <= room:
        lines += done.check_rows
        room -= len(done.check_rows)
    lines += [*hints, *suggestions_within(suggestions, room)]
    data = {"files": done.files, "suggestions": suggestions_json(suggestions)}
    return Report(lines, data, _next(project, done, is_new=is_new))


def _next(project: Project, done: Initialized, *, is_new: bool = False) -> Command:
    repo, config = project.projects.repo, project.config
    pending = _pending(repo, done)
    subject = "Set up comet-git" if is_new else "Configure comet-git"
    then = commit_command(project, pending, subject) if pending else None
    if done.after_commit:
        then = chain(then, done.after_commit)
    if repo.commit_at("HEAD") and unfinished_at_head(repo):
        then = chain(then, comet("change", "next"))  # `verify` would be a step of that change.
    elif config.loop.checks and (config.gate.require_checks or not config.agent):
        asks = any(check.run for check in config.loop.checks) and UnlistedVariables(project).open()
        then = chain(then, ANSWER_VARIABLES if asks else comet("verify"))
    return then or comet("status")


def _write_plain_config(repo: Repository, choices: Choices) -> dict[str, Any]:
    """Write a config that names no agent."""
    if current_config(repo) is None:
        write_atomically(repo.root / CONFIG_PATH, NEW_CHECKS_CONFIG.encode())
    settings: Settings = {("sandbox", "kind"): str(choices.sandbox)} if choices.sandbox else {}
    return write_settings(repo, settings)


def _propose_checks(project: Project, choices: Choices) -> Proposal:
    """Return the keys that `loop` lacks. Beside Skills, only a first run looks for any unasked."""
    config = project.config
    is_wanted = not (project.has_config and project.gated_skills) or config.gate.require_checks
    is_wanted &= not _declines_checks(project)
    if config.loop.checks or not (is_wanted if choices.checks is None else choices.checks):
        return Proposal({}, [])
    loop, notes = usual_checks(project)
    return Proposal({k: v for k, v in loop.items() if not getattr(config.loop, k)}, notes)


def _declines_checks(project: Project) -> bool:
    gate = (current_config(project.projects.repo) or {}).get("gate", {})
    return gate.get("require_checks") is False


def _check_rows(loop: dict[str, Any]) -> list[str]:
    rows = [("setup", loop["setup"]["run"])] if "setup" in loop else []
    rows += [(check["id"], check["run"]) for check in loop.get("checks", ())]
    return columns(rows)


def _has_pre_commit(project: Project) -> bool:
    return any("pre-commit run" in (check.run or "") for check in project.config.loop.checks)


def _write_checks(repo: Repository, found: Proposal, choices: Choices, done: Initialized) -> None:
    if found.notes:
        done.lines.append(f"  {one_line('; '.join(found.notes), 400)}")
    config = current_config(repo) or {}
    own, required = config.get("loop", {}), config.get("gate", {}).get("require_checks")
    loop = dict(found.loop) if choices.checks is not False else {}
    if choices.pre_commit and not _has_pre_commit(_reread(repo)):
        loop["checks"] = [*loop.get("checks", own.get("checks", ())), PRE_COMMIT_CHECK]
    settings: Settings = {("loop", key): value for key, value in loop.items()}
    checks = loop.get("checks") or own.get("checks")
    if choices.checks is False and not choices.pre_commit:
        # Said outright, so that a later plain `init` does not look for checks again.
        if required or not config.get("agent"):
            settings["gate", "require_checks"] = required = False
    elif checks and (loop or choices.checks):
        settings["gate", "require_checks"] = required = True
        settings["loop", "run_on_push"] = own.get("run_on_push", True)
    write_settings(repo, settings)
    if checks:
        names = some([str(check.get("id", "a check")) for check in checks], 6)
        if required:
            done.lines.append(f"A push needs a pass of the checks under `loop`: {names}.")
        else:
            done.lines.append(f"No push needs the checks ({names}); --checks requires them.")
    added = [check for check in loop.get("checks", ()) if check not in own.get("checks", ())]
    done.check_rows = _check_rows({**loop, "checks": added})


def _write_config(
    repo: Repository, choices: Choices, command: list[str], done: Initialized
) -> dict[str, Any]:
    before = current_config(repo) or {}
    agent = dict(before.get("agent", {}))
    implied = kind_of_program(command[0]) if command else agent.get("kind")
    kind = str(choices.agent or implied or likely_agent())
    if kind != agent.get("kind"):
        agent = {"kind": kind}
    keeps_model = kind == before.get("agent", {}).get("kind") and not choices.model
    given = {"model": choices.model, "command": command}
    agent |= {key: value for key, value in given.items() if value}
    if kind == AgentKind.COMMAND and "command" not in agent:
        raise BadInput("usage", "a command agent needs --command", comet("init", "-h"))
    sandbox = before.get("sandbox", {})
    sandbox = {**sandbox, "kind": str(choices.sandbox or sandbox.get("kind", SandboxKind.LOCAL))}
    # Never pin the model of an agent that stays as it is: a new name would outdate its trials.
    is_new = agent != before.get("agent") and not keeps_model
    remark = model_problem(decode(AgentConfig, agent))
    if is_new and not remark:
        remark = pin_model(repo, agent, SandboxKind(sandbox["kind"]))
    wanted = {"agent": agent, "sandbox": sandbox}
    settings: Settings = {(key,): new for key, new in wanted.items() if new != before.get(key)}
    has_bar = before.get("gate", {}).keys() & {"confidence", "min_trials", "min_pass_rate"}
    if before and "agent" not in before and not has_bar:
        settings["gate", "confidence"] = encode(Confidence())
        for section, key, value in (
            ("gate", "allow_carry", encode(CarryLimit())),
            ("skills", "ignore_frontmatter", UNSEEN_KEYS),
        ):
            if key not in before.get(section, {}):
                settings[section, key] = value
    config = write_settings(repo, settings)
    if remark:
        done.lines.append(f"  {remark}")
    if "command" not in agent and not shutil.which(program := KINDS[AgentKind(kind)].program):
        done.lines.append(f"  {program} is not on your PATH; --agent or --command names another.")
    if sandbox["kind"] == SandboxKind.LOCAL and ("sandbox",) in settings:
        done.lines.append("  A local agent is confined to its own folders, and has your network.")
    return config


def _choose_judging(repo: Repository, wanted: bool | None, done: Initialized) -> None:
    gate = (current_config(repo) or {}).get("gate", {})
    prose = _prose_tasks(_reread(repo))
    if wanted is None and prose and "judged_tasks" not in gate:
        wanted = True
    if wanted is None or wanted == gate.get("judged_tasks"):
        return
    settings: Settings = {("gate", "judged_tasks"): wanted}
    if wanted:
        share = settings["gate", "judged_share"] = gate.get("judged_share", USUAL_SHARE)
        done.lines.append(
            f"Set judged_tasks: true and judged_share: {share}, so a model grades the prose checks "
            f"of {count(prose, 'task')}; --no-judged-tasks declines."
        )
    else:
        done.lines.append("Set judged_tasks: false, so no task with deciding prose can pass.")
    write_settings(repo, settings)


def _prose_tasks(project: Project) -> int:
    """Count the tasks that have deciding prose."""
    found = 0
    for path in project.gated_skills:
        with contextlib.suppress(BadInput):
            found += sum(bool(task.prose) for task in project.inputs(path).tasks)
    return found


def _install_hook(repo: Repository, done: Initialized) -> None:
    hook = install_hook(repo)
    done.lines.append(" ".join([f"Installed the {hook.name} hook.", *hook.remarks]))
    if hook.off:
        done.lines.append(f"  The gate is still off: {hook.off.reason}; run `{hook.off.next}`.")
    done.files.extend(hook.to_commit)


def _gate_guides(repo: Repository, done: Initialized) -> str | None:
    """Gate the instruction files that no guide covers, and return their guide's name."""
    project = _reread(repo)
    files = ungated_guide_files(project)
    if not files:
        done.lines.append("Found no AGENTS.md or its like that is not gated yet.")
        return None
    name = free_guide_name(project)
    listed = project.guides[name].files if name in project.guides else ()
    write_settings(repo, {("guides", name, "files"): [*listed, *files]})
    done.files.extend(files)
    done.lines.append(f"Gated {some(files)}. Commands and reports call this guide `{name}`.")
    return name


def _choose_adoption(
    repo: Repository, wanted: bool | None, guide: str | None, done: Initialized, *, is_new: bool
) -> None:
    """Adopt all on request or on a first run. A later plain run must not excuse what was edited."""
    project, only = _reread(repo), None
    legacy, gated = project.config.gate.legacy, project.gated_skills
    if wanted is None and not is_new and guide:
        # The default branch's policy knows no adoption that a push brings.
        wanted, only = open_context(repo, fetch=False).source.config is None or None, [guide]
    if wanted or (wanted is None and is_new):
        _adopt(project, only, done, is_new=is_new)
        return
    if wanted is False and legacy:
        write_settings(repo, {("gate", "legacy"): {}})
    elif legacy:
        gated = tuple(path for path in gated if path not in legacy)
    if gated and (wanted is False or guide):
        what = count_kinds(map(project.kind_of, gated))
        done.lines.append(f"{what} will need evidence: `git comet status` says which.")


def _adopt(project: Project, only: list[str] | None, done: Initialized, *, is_new: bool) -> None:
    repo = project.projects.repo
    digests, unreadable, edited = adopt(
        project, [*project.config_paths, *_pending(repo, done)], only
    )
    settings: Settings = {}
    if digests:
        kept = project.config.gate.legacy if only else {}
        settings["gate", "legacy"] = {**kept, **digests}
        line = f"Adopted {count_kinds(map(project.kind_of, digests))}: each needs evidence only "
        line += "once it is edited"
        done.lines.append(line + (f", as {some(edited)} already is." if edited else "."))
        if repo.commit_at("HEAD"):
            _after_adopting(repo, digests, done)
    if unreadable:
        problem = next(iter(unreadable.values()))
        # An exclusion covers a whole folder, so it must not take other Skills with it.
        alone = [p for p in unreadable if not any(is_within(other, p) for other in digests)]
        alone = [p for p in alone if is_new and p != ROOT and p not in project.guides]
        if alone:
            settings["skills", "exclude"] = [*excluded_in(repo), *map(escaped, alone)]
        outcome = f"; so {some(alone)} is under skills.exclude" if alone else ""
        done.lines.append(
            f"Not adopted: {some(list(unreadable))}: {one_line(problem, 400)}{outcome}"
        )
    write_settings(repo, settings)


def _after_adopting(repo: Repository, digests: dict[str, str], done: Initialized) -> None:
    """Say which failures the adopted texts keep, and have the config pushed first if it must be."""
    with contextlib.suppress(BadInput):  # The committed config is broken, which `init` may mend.
        gate = open_context(repo, fetch=False).at()
        paths = [path for path in digests if path in gate.gated]
        done.after_commit, notes = adoption_first(gate, paths)
        done.lines += (f"  {note[0].upper()}{note[1:]}." for note in notes)
        if not gate.ledger.has_any(Run):
            return
        config = replace(gate.rules.config, gate=replace(gate.policy, legacy=digests))
        verdicts = map(gate.under(replace(gate.rules, config=config)).verdict, paths)
        if failed := [verdict for verdict in verdicts if verdict.code == ADOPTED_WITH_FAILURES]:
            done.lines.append(
                f"  Failed trials stay on record for {some([one.name for one in failed])} "
                f"({failed[0].reason.partition('; ')[2]}): no release and no carry until it passes."
            )


def _install_loop_skill(repo: Repository, kind: AgentKind, done: Initialized) -> None:
    folder = f"{KINDS[kind].skills.folders[0]}/{LOOP_SKILL}"
    if not (repo.root / folder).exists():
        copy_bundled(bundled("tasks", LOOP_SKILL), repo.root / folder, leave_out=("evals",))
    done.lines.append(f"Installed {folder}, which teaches a coding agent `git comet change`.")
    if ignored(repo, [f"{folder}/SKILL.md"]):
        done.lines.append("  Git ignores it, so it stays in this clone.")
        return
    # It is a copy of ours, not the project's own work, so it must not hold up a push.
    if folder not in (excluded := excluded_in(repo)):
        write_settings(repo, {("skills", "exclude"): [*excluded, folder]})
    done.files.append(folder)


def _remove_loop_skill(project: Project, done: Initialized) -> None:
    repo = project.projects.repo
    for folder in unedited_copies(project.snapshot, excluded_in(repo)):
        (repo.root / folder / "SKILL.md").unlink()
        with contextlib.suppress(OSError):  # It holds files that Git ignores.
            (repo.root / folder).rmdir()
        write_settings(repo, {("skills", "exclude"): [p for p in excluded_in(repo) if p != folder]})
        done.files.append(folder)
        done.lines.append(f"Removed {folder}.")


def _write_ci(repo: Repository, service: str, agent: dict[str, Any], done: Initialized) -> None:
    for name, text, remarks in ci_files(repo, service, agent):
        path = repo.root / name
        if path.exists() and path.read_bytes() != text.encode():
            done.lines.append(f"Kept your {name}; delete it and run this again for a fresh one.")
            continue
        write_atomically(path, text.encode())
        done.files.append(name)
        secrets = "; its first lines say which secrets to set" if text.startswith("#") else ""
        done.lines.append(f"Wrote {name}{secrets}.")
        done.lines += (f"  {remark}" for remark in remarks)
    if service == "gitlab":
        push = trials_branch_push(repo)
        done.lines.append(f"  Once that is pushed, make the branch for trials: {push}")
