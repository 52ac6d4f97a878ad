"""Plays a history on real repositories, and holds each answer against the model's."""

import copy
import shutil
import signal
from collections import Counter
from dataclasses import dataclass
from functools import partial

from tests.oracle import checks, model
from tests.oracle.edits import Draft, check_passes, file_texts, merged, trial_passes
from tests.oracle.evidence import UNDECIDED, Evidence, finished
from tests.oracle.model import Judge, Push
from tests.oracle.receipts import CI, SERVER, Landed, disagreements
from tests.oracle.surfaces import ZERO, Called, Installed, Update
from tests.oracle.values import GUIDE, LOOSEN, MAYBE, REMOVE, Commit, Ledger, Run, Trial, Version
from tests.support.processes import has_process, start_comet, wait_for
from tests.support.pushes import LEDGER
from tests.support.repos import Repo

OTHER_SURFACES = ("cold", "pre_commit", "gate", "pre_receive")
NO_HOOKS = ("--no-verify", "--receive-pack=git -c core.hooksPath=/dev/null receive-pack")
# Commits, tags and reflogs are a minute apart, so that ids repeat and no two dates tie.
FIRST_DATE = 1_700_000_000


class Disagreement(AssertionError):
    def __init__(self, kind, details):
        super().__init__(f"{kind}\n{details}")
        self.kind = kind


@dataclass
class Author:
    """`seen` counts the default branch's tips up to the one that this clone last fetched."""

    name: str
    head: Commit | None = None
    seen: int = 0


class World:
    """A remote, two authors' clones, and an auditor's that fetches after every push. A step is the
    name of a method here or of `Draft`, and its arguments; a list of edits is one commit."""

    def __init__(self, root, branch):
        self.root, self.branch, self.default_ref = root, branch, f"refs/heads/{branch}"
        self.author, self.colleague = Author("ann"), Author("bob")
        self.refs, self.tips, self.ledger = {}, [], Ledger()
        self.bypasses, self.landed, self.trial_ids = [], [], set()
        self.witness = None
        """Who writes receipts, if anyone does."""
        self.clock, self.log, self.counts = 0, [], Counter()
        self.surfaces, self.turn = Called(), None
        # The remote's HEAD names `main`, so with any other default branch it names none.
        Repo.create(root / "remote.git", "--bare", "--template=")
        for name in ("ann", "bob", "auditor"):
            Repo.create(root / name, "--template=").git("remote", "add", "origin", "../remote.git")

    def copy_to(self, root):
        self.repo("ann").run("cp", "-a", self.root, root)
        commits = {id(c): c for tip in (*self.tips, self.author.head) for c in tip.history}
        world = copy.deepcopy(self, commits)
        world.root, world.counts = root, Counter()
        return world

    def install_hooks(self):
        self.surfaces, self.witness = Installed(), SERVER
        for name in ("ann", "bob", "remote.git"):
            self.repo(name).comet("hooks", "install")

    def discard(self):
        shutil.rmtree(self.root)

    def repo(self, name=None):
        repo = Repo(self.root / (name or self.author.name))
        repo.env = {"GIT_COMMITTER_DATE": f"{FIRST_DATE + 60 * self.clock} +0000"}
        return repo

    @property
    def tip(self):
        return self.refs.get(self.default_ref)

    def play(self, steps):
        for step in steps:
            self.clock += 1
            self.log.append(f"{self.author.name}: {step}")
            parts = step if isinstance(step, list) else [step]
            self.counts.update(f"step: {name}" for name, *_ in parts)
            if hasattr(Draft, parts[0][0]):
                draft = Draft(self.author.head, self.clock)
                for name, *arguments in parts:
                    getattr(draft, name)(*arguments)
                self._commit(draft, *filter(None, [self.author.head]))
            else:
                getattr(self, step[0])(*step[1:])

    def _commit(self, draft, *parents):
        date = self.repo().env["GIT_COMMITTER_DATE"]
        lines = ["commit refs/heads/main", "mark :1", f"committer A <a@example.com> {date}"]
        lines += ["data <<END", f"Step {self.clock}", "END"]
        lines += [f"{'merge' if n else 'from'} {parent.id}" for n, parent in enumerate(parents)]
        lines.append("deleteall")
        for path, text in file_texts(draft).items():
            lines += [f"M 644 inline {path}", f"data {len(text)}", text]
        script = "\n".join([*lines, "", "get-mark :1", ""])
        made = self.repo().git("fast-import", "--quiet", "--force", stdin=script)
        families = Counter(skill.family for skill in draft.skills.values())
        self.ledger.copied.update(family for family, count in families.items() if count > 1)
        self._check_out(Commit(made, parents, draft.config, draft.skills, draft.sources))

    def _check_out(self, commit):
        self.author.head = commit
        self.repo().git("reset", "-q", "--hard", commit.id)
        self.log[-1] += f"  -> {commit.id[:7]}"

    def _back(self, count):
        return list(self.author.head.first_parents())[: count + 1][-1]

    def switch_clone(self):
        self.author, self.colleague = self.colleague, self.author
        if self.author.head is None:
            self.fetch()
            self.reset()

    def fetch(self):
        self.repo().git("fetch", "-q", "--prune", "--no-tags", "origin")
        self.author.seen = len(self.tips)

    def reset(self):
        """Start again from the default branch, as this clone last saw it."""
        self._check_out(self.tips[self.author.seen - 1])

    def rewind(self, count):
        self._check_out(self._back(count))

    def pull(self, branch=None):
        self.fetch()
        ours, theirs = self.author.head, self.refs.get(f"refs/heads/{branch}", self.tip)
        if ours in theirs.history and branch is None:
            self._check_out(theirs)
        elif theirs not in ours.history:
            self.counts["merge commits"] += 1
            self._commit(merged(ours, theirs, self.clock), ours, theirs)

    def _known_policies(self):
        """Return the default branch's configs, from the one that this clone last saw."""
        return [tip.config for tip in self.tips[max(self.author.seen - 1, 0) :] if tip.config]

    def _versions(self, index=None):
        """Return by path what `eval` would run, of all Skills or of one."""
        head, found = self.author.head, {}
        for path, skill in head.skills.items():
            installed = model.files(head, path)
            # The docs do not say what `eval` does with a pattern that only the commit has.
            unclear = installed != model.files(head, path, *self._known_policies())
            if path == GUIDE:
                known = self.tips[max(self.author.seen - 1, 0) :]
                unclear = any(model.edits_what_it_drops(head, tip.own, tip) for tip in known)
            is_wanted = index is None or path == Draft(head, None).path(index)
            if head.config and not head.config.excludes(path) and not unclear and is_wanted:
                found[path] = Version(installed, skill.distinct_tasks, skill.listed)
        return found

    def _begin_run(self, version, measures_worth=False):
        policies = (self.author.head.config, *self._known_policies())
        self.ledger.runs.append(Run(version, self.clock, policies, measures_worth))

    def _add_trials(self, version, task, count, lucky):
        passed = trial_passes(version.installed, task, lucky)
        trial = Trial(passed, self.clock, listed=task in version.listed)
        self.ledger.trials[version.installed, task] += [trial] * count

    def _lacking(self, version, task, trials):
        return max(trials - len(finished(self.ledger.trials[version.installed, task])), 0)

    def _run_eval(self, *arguments, lucky):
        """Return the result, and how many new trials it lists of each (task, treatment)."""
        luck, new = {"LUCK": str(int(lucky))}, Counter()
        result = self.repo().comet("eval", *arguments, "--yes", "--json", env=luck, code=None)
        if result.code not in (0, 1):
            raise Disagreement("eval", result.text)
        for skill in result.json["skills"]:
            for task in skill["tasks"]:
                for treatment, trials in task["trials"].items():
                    ids = {trial["id"] for trial in trials if trial["outcome"] != "error"}
                    new[task["id"], treatment] += len(ids - self.trial_ids)
                    self.trial_ids |= ids
        self._publish_ledger()
        return result, new

    def eval(self, trials=1, lucky=True):
        """Bring every cell to so many trials."""
        due = Counter()
        for path, version in self._versions().items():
            for task in version.tasks:
                if lacking := self._lacking(version, task, trials):
                    self._add_trials(version, task, lacking, lucky)
                    due[path] += lacking
            if due[path]:
                self._begin_run(version)
        if due:
            result, _ = self._run_eval(*due, "--no-control", "--trials", trials, lucky=lucky)
            if result.json["ran"] != due.total():
                raise Disagreement("eval", f"{due.total()} trials were due\n{result.text}")

    def settle(self, index, option="--no-control", lucky=True):
        """Let `eval` choose how many trials to run. It must leave the Skill decided."""
        head = self.author.head
        for path, version in self._versions(index).items():
            result, new = self._run_eval(path, option, lucky=lucky)
            if new.total() != result.json["ran"]:
                raise Disagreement("eval", f"it lists {new.total()} new trials\n{result.text}")
            if new.total() or option == "--worth":
                self._begin_run(version, option == "--worth")
            for task, name in head.skills[path].names.items():
                self._add_trials(version, task, new[name, "skill"], lucky)
                self.ledger.controls[task] += new[name, "control"]
            policies = {head.config, *self._known_policies()}
            standings = [Evidence(self.ledger).standing(version, policy) for policy in policies]
            if all(standing.states == {UNDECIDED} for standing in standings):
                raise Disagreement("eval stops early", result.text)

    def cut_off(self, index):
        """Interrupt one trial."""
        for path, version in self._versions(index).items():
            task = next(
                t for t, name in self.author.head.skills[path].names.items() if name == "easy"
            )
            cell, sign = self.ledger.trials[version.installed, task], self.root / f"{self.clock}"
            options = ("--no-control", "--task", "easy", "--trials", len(finished(cell)) + 1)
            repo = self.repo()
            repo.env["LUCK"] = str(sign)
            process = start_comet(repo, "eval", path, *options)
            # A confined agent can leave no file here, so it is known by its arguments.
            wait_for(partial(has_process, f"{sign}.started"), "the trial")
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)
            self._begin_run(version)
            cell.append(Trial(False, self.clock, cut_off=True))
            self._publish_ledger()

    def verify(self, lucky=True):
        self.fetch()
        head = self.author.head
        if not head.own.checks:
            return
        policy = self.tip.config if self.tip and self.tip.config else head.config
        starts = model.merge_bases(head, self.tip) if self.tip else [None]
        to = "default" if self.branch == "main" and self.tip in head.history else "branch"
        readings = {checks.required(head, policy, self.tip, start, to) for start in starts}
        if len(readings) > 1:
            return  # Git may take any of several merge bases.
        due = readings.pop() if policy.require_checks else head.own.checks
        luck = {"LUCK": str(int(lucky)), "FURTHER": "set"}
        result = self.repo().comet("verify", "--fresh", "--json", env=luck, code=None)
        expected = []
        for check in due:
            passed = check_passes(check, head, lucky)
            self.ledger.checks[check, checks.inputs(check, head)].append(passed)
            expected.append("passed" if passed else "failed")
        ran = result.json["verification"]["checks"] if result.code in (0, 1) else []
        if sorted(check["outcome"] for check in ran) != sorted(expected):
            raise Disagreement("verify", f"{due} were due, to give {expected}\n{result.text}")
        self._publish_ledger()

    def approve(self):
        self.fetch()
        push = Push(self.default_ref, self.author.head, self.tip, self.default_ref)
        if edits := Judge(push, self.ledger).edits(self.tip):
            self.repo().comet("approve", "--base", f"origin/{self.branch}", "--reason", "Fine")
            for edit, needed in edits.items():
                self.ledger.approvals[edit] = max(needed, self.ledger.approvals.get(edit, 0))
            self._publish_ledger()

    def _publish_ledger(self):
        """Keep all records on the remote, where the other clone's hook must go for them."""
        if self.repo().git("for-each-ref", LEDGER):
            self.repo().push("-q", *NO_HOOKS, "origin", LEDGER)

    def push_without_hooks(self):
        """Push the default branch as one did before the gate."""
        head = self.author.head
        self._land(self._update(self.default_ref, "HEAD", head.id), head)

    def push(self, branch=None, back=0, how="plain"):
        """`how` is "force", "bypass" (forced, and past a refusal) or "plain" (pull if need be)."""
        ref = f"refs/heads/{branch or self.branch}"
        old = self.refs.get(ref)
        if how == "plain" and old and old not in self._back(back).history:
            self.pull(branch)
            back = 0
        commit = self._back(back)
        if commit is not old:
            if old and old not in commit.history:
                self.counts["pushes: rewinds" if commit in old.history else "pushes: forced"] += 1
            source = commit.id if back else "refs/heads/main"
            self._try(self._update(ref, source, commit.id), commit, how)

    def tag(self, kind="annotated", back=0, how="plain"):
        commit, repo = self._back(back), self.repo()
        prefix = {"release": f"{next(iter(commit.skills))}/v", "candidate": "rc-"}.get(kind, "v")
        name = f"{prefix}1.0.{self.clock}"
        repo.git("tag", *(() if kind == "light" else ("-m", "Tag")), name, commit.id)
        ref = f"refs/tags/{name}"
        if how == "approved":
            self._approve_release(ref, commit)
        if not self._try(self._update(ref, ref, repo.git("rev-parse", ref)), commit, how):
            repo.git("tag", "-d", name)

    def _approve_release(self, ref, commit):
        """Approve a tag of the default branch's history, where no edit needs approval with it."""
        self.fetch()
        judge = Judge(Push(ref, commit, self.tip, self.default_ref), self.ledger)
        if commit in judge.contained and judge.needs_release_approval():
            self.repo().comet("approve", commit.id, "--tag", ref)
            self.ledger.releases.add((ref, commit))
            self._publish_ledger()

    def delete(self, branch):
        if (ref := f"refs/heads/{branch}") in self.refs:
            self._try(self._update(ref, "", ZERO), None, "plain")

    def _update(self, ref, source, new):
        old = self.refs[ref].id if ref in self.refs else ZERO
        return Update(
            self.repo(), self.repo("remote.git"), source, ref, old, new, self.witness == SERVER
        )

    def _try(self, update, commit, how):
        """Compare the answers for a push, and return whether it landed."""
        push = Push(update.ref, commit, self.tip, self.default_ref)
        verdict = Judge(push, self.ledger).verdict()
        answers = self._ask(update)
        answer = answers["warm"]
        self.log[-1] += f"  => {update.ref} at {update.new[:7]}: exit {answer.code}"
        wrong = [
            name
            for name, each in answers.items()
            if not verdict.admits(each.objections)
            or each.code != bool(each.objections and not verdict.draft)
            or not verdict.admits_as_failing(each.failing, each.objections)
        ]
        if wrong or len(set(answers.values())) > 1:
            said = "\n".join(
                f"{name}: exit {each.code}, {sorted(each.objections)}\n{each.text[:900]}"
                for name, each in answers.items()
                if name == "warm" or each != answer
            )
            kind = f"{', '.join(wrong)} against the model" if wrong else "surfaces differ"
            raise Disagreement(kind, f"model: {verdict}\n{said}")
        self._count(push, verdict, answer)
        if answer.code and how == "bypass":
            self.counts["pushes: bypasses"] += 1
            self.bypasses.append(push)
        elif answer.code:
            return False
        old = self.refs.get(update.ref)
        self._land(update, commit)
        if self.witness:
            self.landed.append(Landed(update.ref, old, commit, bool(answer.code)))
        if self.witness == CI and (update.ref == self.default_ref or "/tags/" in update.ref):
            job = ("gate", commit.id, "--ref", update.ref, "--receipt", update.old)
            self.repo("auditor").comet(*job, code=answer.code)
        return True

    def _ask(self, update):
        """Ask the warm hook, and all the other surfaces or the next one in turn that applies."""
        others, answers = OTHER_SURFACES, {}
        if self.turn is not None:
            self.turn += 1
            others = [(others * 2)[self.turn % len(others) + n] for n in range(len(others))]
        for name in others:
            if name == "pre_receive" and self.turn is None:
                answers["warm"] = self.surfaces.warm(update)
            if answer := getattr(self.surfaces, name)(update):
                answers[name] = answer
                if self.turn is not None:
                    break
        if "warm" not in answers:
            answers["warm"] = self.surfaces.warm(update)
        if self.witness == SERVER and "pre_receive" not in answers:
            answers["pre_receive"] = self.surfaces.pre_receive(update)
        self.counts.update(f"asked: {name}" for name in answers)
        return answers

    def _count(self, push, verdict, answer):
        kind = "tag" if push.ref.startswith("refs/tags/") else "branch"
        kind = "default branch" if push.ref == self.default_ref else kind
        outcome = "refused" if answer.code else "warned" if answer.objections else "allowed"
        approvals = answer.objections & {LOOSEN, REMOVE}
        self.counts.update(["pushes", f"verdict: {kind if push.commit else 'deletion'} {outcome}"])
        self.counts.update(f"verdict: needs {name}" for name in approvals)
        self.counts.update(f"rule: {rule}" for rule in verdict.rules)
        self.counts["verdict: left open by the docs"] += verdict.refused == MAYBE
        self.counts["pushes: from a clone that is behind"] += self.author.seen < len(self.tips)

    def _land(self, update, commit):
        update.clone.push("-q", *NO_HOOKS, "origin", update.refspec)
        self.refs[update.ref] = commit
        if commit is None:
            del self.refs[update.ref]
        if update.ref == self.default_ref:
            self.tips.append(commit)
            self.author.seen = len(self.tips)
        self.repo("auditor").git("fetch", "-q", "--prune", "--tags", "origin")

    def audit_receipts(self):
        if not (self.witness and self.tip.config):
            return
        fresh = self.repo("remote.git").clone(self.root / "fresh", "--branch", self.branch)
        result = fresh.comet("audit", "--json", code=None)
        listed = result.json["pushes"]
        wrong = list(disagreements(self.witness, self.landed, self.default_ref, listed))
        if result.code and not self.bypasses:
            wrong.append("every push was allowed")
        if wrong:
            text = fresh.comet("audit", code=None).text
            raise Disagreement("audit by receipts", "\n".join([*wrong, text]))
        self.counts.update(f"receipts: {self.witness}, {p['standing']}" for p in listed)
        self.counts.update(f"receipts: {name}" for p in listed for name in p["findings"])

    def audit(self):
        certain = {
            push.commit.id
            for push in self.bypasses
            if model.must_be_accused(push, self.tips, self.refs, self.ledger)
        }
        if not self.tip.config or (self.bypasses and not certain):
            self.counts["audit: either answer would do"] += 1
            return
        auditor = self.repo("auditor")
        auditor.git("reset", "-q", "--hard", self.tip.id)
        result = auditor.comet("audit", "--json", code=None)
        report = result.json if result.code in (0, 1) else {"commits": [], "merged": []}
        accused = {c["commit"] for c in report["commits"] + report["merged"] if c["got_past_gate"]}
        if result.code != bool(certain) or not certain <= accused:
            kind = "audit misses a bypass" if certain else "audit accuses allowed pushes"
            text = auditor.comet("audit", code=None).text
            raise Disagreement(kind, f"to accuse: {sorted(certain)}\n{text}")
        self.counts["audit: accused" if certain else "audit: clean"] += 1
