from tests.support.drafts import EVALS, draft, drafting_agent


def test_a_refused_name_still_leads_to_drafts(repo):
    taken = repo.comet("task", "new", "greet", "hello", "--from-skill", "--count", "2", code=2)
    assert taken.next == "git comet task new greet hello-2 --from-skill --count 2"
    bad = repo.comet("task", "new", "greet", "../up", "--from-skill", code=2)
    assert bad.next == "git comet task new greet --from-skill"


def test_written_drafts_are_reported_when_the_agent_fails_the_second_time(repo, tmp_path):
    drafting_agent(repo, tmp_path, {"tasks": [draft("waves"), draft("typo", {})]})
    answer = repo.comet("task", "new", "greet", "--from-skill", "--json").json
    assert (answer["folders"], len(answer["dropped"])) == ([f"{EVALS}/waves"], 1)
    assert (tmp_path / "request-1").exists()
