import json
from datetime import UTC, datetime, timedelta

import jsonschema

from comet_git.project.schemas import schema
from tests.support.ledgers import ledger_files, predicates
from tests.support.repos import BROKEN, WORKING


def test_a_waiver_is_off_by_default_signed_and_bound_to_the_content(governed, ci, manager):
    repo = governed()
    policy = {"min_trials": 1, "allow_waivers": True, "max_waiver_days": 30}
    repo.configure(gate={**policy, "signers": [ci.signer(), manager.signer("approve")]})
    repo.commit()
    repo.skill(step=BROKEN)
    repo.commit()
    waive = ("evidence", "waive", "greet", "--reason", "Provider outage")
    assert "gate.allow_waivers is off" in repo.comet(*waive, code=1).text
    repo.push("origin", "HEAD~:main")

    ci.use_in(repo)
    assert "who may not approve" in repo.comet(*waive, code=1).text
    manager.use_in(repo)
    for typed, problem in {"31d": "max_waiver_days", "2001-01-01": "future", "1/2": "YYYY"}.items():
        assert problem in repo.comet(*waive, "--expires", typed, code=2).text
    day = f"{datetime.now(UTC) + timedelta(days=7):%Y-%m-%d}"
    repo.comet(*waive, "--expires", day)
    assert f"waived  by manager until {day}: Provider outage" in repo.push().text

    repo.skill(step=f"{BROKEN} # edited")
    repo.commit()
    assert "missing" in repo.push(code=1).text


def test_a_void_takes_out_a_whole_run_and_every_record_fits_its_schema(governed, tmp_path):
    repo = governed(allow_waivers=True, require_approval=["publish"])
    service = tmp_path / "service-is-up"
    repo.skill(step=f"if [ -e {service} ]; then {WORKING}; fi")
    repo.commit()
    repo.comet("eval", code=1)
    service.touch()
    repo.comet("eval", code=1)

    (run,) = repo.comet("evidence", "void", "greet", "--json").json["runs"]
    assert (run["passed"], run["failed"], run["voided"]) == (0, 2, False)
    repo.comet("evidence", "void", "greet", run["id"], code=2)
    unknown = repo.comet("evidence", "void", "greet", "nothing", "--reason", "Outage", code=2)
    assert run["id"][:12] in repo.follow(unknown).text
    for _ in range(2):
        repo.comet("evidence", "void", "greet", run["id"][:12], "--reason", "Outage")
    assert len(predicates(repo, "void")) == 1

    assert repo.comet("eval", "--json").json["skills"][0]["metrics"]["control"]["trials"] == 1
    assert f"run {run['id'][:12]} was voided by Test Author" in repo.push().text
    assert len(predicates(repo, "trial")) == 4, "voided trials stay in the ledger"

    repo.comet("approve", "--publish", "greet", "1.0")
    repo.comet("evidence", "waive", "greet", "--reason", "For its schema")
    files = ledger_files(repo)
    assert {path.split("/")[0] for path in files} == {"trial", "run", "approval", "waiver", "void"}
    for path, data in files.items():
        statement = json.loads(data)
        jsonschema.validate(statement, schema("statement"))
        jsonschema.validate(statement["predicate"], schema(f"record-{path.split('/')[0]}"))
