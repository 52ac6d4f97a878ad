import json

from tests.support.processes import lines_of, start_comet, wait_for
from tests.support.repos import GREETING_TASK, WORKING


def test_two_evals_in_one_repository_pay_for_each_trial_once(repo, calls, tmp_path):
    go = tmp_path / "go"
    repo.skill(step=f"echo >> {calls}; until [ -e {go} ]; do sleep 0.02; done; {WORKING}")
    repo.commit()
    with start_comet(repo, "eval", "--json") as first:
        wait_for(lambda: lines_of(calls), "the first eval's trials")
        with start_comet(repo, "eval", "--json") as second:
            assert any("another eval is running" in line for line in second.stderr)
            go.touch()
            results = [json.loads(run.communicate()[0]) for run in (first, second)]
    assert sum(result["ran"] for result in results) == 6
    assert [result["skills"][0]["status"] for result in results] == ["passed", "passed"]
    assert len(lines_of(calls)) == 3


def test_shards_in_separate_clones_add_up(repo, tmp_path):
    repo.write("skills/greet/evals/again/task.yaml", {**GREETING_TASK, "prompt": "Greet again."})
    repo.commit()
    remote = repo.add_remote()
    repo.push("origin", "main")

    def skill_cells(*options):
        cells = repo.comet("eval", "--plan", "--shard", "1/3", "--json", *options).json["plan"]
        return [each["cell"] for each in cells["cells"] if each["treatment"] == "skill"]

    assert skill_cells() == skill_cells("--no-control") != []
    ran = []
    for number in (1, 2, 3):
        clone = remote.clone(tmp_path / f"shard{number}", "--depth", "1")
        shard = clone.comet("eval", "--shard", f"{number}/3", "--json").json
        ran.append(shard["ran"])
        clone.run("sh", "-c", shard["next"])
    assert sorted(ran) == [3, 3, 6]
    assert "evidence sync` fetches" in repo.comet("status").text
    assert "6/6 trials, +100 points" in repo.comet("gate").stdout
    assert "expected I/N" in repo.comet("eval", "--shard", "4/3", code=2).stderr
