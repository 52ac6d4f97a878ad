import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.agents import agent_env, agent_section
from tests.support.loops import counters, place
from tests.support.model_server import ModelServer, in_each_conversation
from tests.support.processes import wait_for
from tests.support.programs import CHECKOUT

pytestmark = pytest.mark.slow


def test_it_builds_repairs_and_stops_when_ready_to_archive(loop):
    loop.with_builder(
        "put('A1', 'ok'); put('A2', 'ok' if repair['unresolved'] else 'wrong')\n"
        "os.makedirs('build', exist_ok=True)\n"
        "for name in ('build/out', 'verifier.py', '.comet-git/config.yaml'): open(name, 'w')",
    )
    before = loop.repo.head
    answer = loop.change("run")
    assert (place(answer), counters(answer)) == (("archive", "active"), (1, 0, 0))
    changed = loop.repo.git("diff", "--name-only", before, "--", ":!.comet-git/changes").split()
    assert changed == ["src/A1.txt", "src/A2.txt"]
    assert loop.repo.git("status", "--short") == ""


@pytest.mark.parametrize(
    ("work", "pause"),
    [
        ("put('A1', os.urandom(8).hex())", "no_progress"),
        ("put('A1', 'the same')", "execution_failures"),
        ("items.pop()", "execution_failures"),
        ("sys.exit(1)", "execution_failures"),
    ],
)
def test_a_builder_that_gets_nowhere_ends_in_a_pause(loop, work, pause):
    loop.with_builder(work)
    assert loop.change("run", code=4)["error"]["code"] == pause


def test_it_does_not_confirm_a_brief_or_overwrite_an_edit(loop):
    loop.with_builder("")
    loop.repo.write("builder.py", "mine")
    assert loop.change("run", code=2)["error"]["code"] == "uncommitted_edits"
    loop.file("brief.md").write_text("## Acceptance\n- New\n")
    assert loop.change("run", code=4)["next"] == "git comet change confirm login"


@pytest.mark.needs("claude")
def test_claude_code_as_the_builder(loop):
    items = [{"id": "A1", "done": True, "evidence": "Seen"}]
    handoff = {"summary": "Built", "approach": "Directly", "items": items, "question": ""}
    steps = in_each_conversation({"write": "src/A1.txt", "content": "ok"}, {"answer": handoff})
    with ModelServer(steps) as model:
        loop.configure(builder=agent_section("claude-code"))
        loop.repo.env.update(agent_env("claude-code", model.url))
        loop.open(items=1)
        assert place(loop.change("run")) == ("archive", "active")
    assert "Thing A1 holds" in model.requests[0].text
    assert loop.records[0]["paths"].keys() == {"src/A1.txt"}
    assert loop.requests[0]["handoff"]["approach"] == "Directly"


def test_the_bundled_skills_tasks_can_be_passed_and_do_not_pass_by_themselves(empty_repo):
    empty_repo.configure()
    shutil.copytree(CHECKOUT / "tasks/comet-loop", empty_repo.path / "comet-loop")
    empty_repo.commit()
    tasks = empty_repo.comet("task", "check", "--json").json["tasks"]
    assert [task["status"] for task in tasks] == ["sound", "sound"]


def test_an_untracked_file_in_the_builders_way_is_kept(loop):
    loop.with_builder("put('A1', 'ok')")
    mine = loop.repo.write("src/A1.txt", "mine")
    loop.repo.follow(loop.repo.comet("change", "run", code=4), code=1)
    assert "ok\n=======\nmine" in mine.read_text()
    assert loop.repo.git("show", "@:src/A1.txt") == "ok"


def test_a_builder_can_run_the_checks_on_its_own_copy(loop):
    repo, venv = loop.repo, loop.repo.path / "build/venv"
    repo.run(sys.executable, "-m", "venv", "--without-pip", venv)
    (next(venv.glob("lib/*/site-packages")) / "project.pth").write_text(f"{repo.path}/src\n")
    repo.write("src/clock.py", "")
    repo.env["PATH"] = f"{venv}/bin:{os.environ['PATH']}"
    loop.with_builder(
        "put('A1', 'ok'); put('A2', 'ok'); open('src/clock.py', 'w').write('UTC = 0')\n"
        "sh(request['checks'][0])",
        checks=[{"id": "t", "run": "python -c 'from clock import UTC'"}],
    )
    assert (place(loop.change("run")), len(loop.builds)) == (("archive", "active"), 1)


@pytest.mark.parametrize("lacking", ["agent", "sandbox"])
def test_a_config_with_no_agent_leads_to_one_and_needs_no_sandbox(loop, lacking):
    repo, config = loop.repo, {"version": 1, "loop": {"checks": [{"id": "t", "run": "true"}]}}
    if lacking == "sandbox":
        config["loop"] |= {role: {"kind": "codex"} for role in ("builder", "verifier")}
    repo.write(".comet-git/config.yaml", config)
    repo.commit()
    loop.open()
    if lacking == "agent":
        refused = repo.comet("change", "run", code=3)
        assert "names no agent" in refused.text
        assert "git comet change run login" in repo.follow(repo.follow(refused)).text
    assert loop.change("run", code=3)["error"]["code"] in ("agent_missing", "no_credentials")


@pytest.mark.parametrize("meanwhile", ["main", "-cother", "cancel"])
def test_the_work_is_kept_if_the_user_leaves_or_cancels_during_a_turn(loop, meanwhile):
    repo = loop.repo
    loop.with_builder(
        "put('A1', 'ok'); put('A2', 'ok'); sh('mkdir -p build; touch build/notes')\n"
        "while not (signals / 'go').exists(): time.sleep(0.02)"
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(repo.run, "git-comet", "change", "run", code=4)
        try:
            wait_for((loop.signals / "builds").exists, "the Builder")
            repo.git(*(("comet", "change") if meanwhile == "cancel" else ("switch",)), meanwhile)
        finally:
            (loop.signals / "go").touch()
        paused = running.result()
    assert "Git ignores the Builder's 'build/notes'; kept in" in paused.text
    assert "pre-commit" not in paused.text and "your edits" not in paused.text
    repo.follow(paused)
    if meanwhile != "cancel":
        assert paused.next == "git switch login"
        assert "committed" in repo.comet("change", "run").text
    assert repo.git("show", "login:src/A1.txt") == "ok"
