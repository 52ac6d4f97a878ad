"""What derives from the table of kinds."""

from comet_git.agents.installed import installed_skills
from comet_git.model.agent import AgentKind
from comet_git.model.agent_kinds import KINDS
from comet_git.project.schemas import schema
from tests.support.agents import REAL_KINDS


def test_every_kind_has_an_entry_a_place_in_the_schemas_and_a_contract_test():
    assert list(KINDS) == list(AgentKind)
    assert schema("agent")["properties"]["kind"]["enum"] == list(KINDS), "run scripts/schemas"
    assert schema("policy")["properties"]["require_agent"]["items"]["enum"] == list(KINDS)
    assert [each.values[0] for each in REAL_KINDS] == [k for k in KINDS if KINDS[k].program]


def test_a_folded_name_is_read_as_the_project_reads_it(bench):
    assert installed_skills(bench.greet(">-\n  hail"), bench)["greet"].declared == "hail"
