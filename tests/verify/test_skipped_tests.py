"""A pass says how many tests it skipped."""

import pytest

from comet_git.verify.skips import skipped_in
from tests.support.loops import with_checks

OUTPUTS = {
    "pytest": ("SKIPPED [2] a.py:4: x\n=== 1 passed, \x1b[33m2 skipped\x1b[0m in 0.02s ===", 2),
    "pytest -qq": (".ss.      [ 50%]\ntests/s.py s.   [100%]", 3),
    "unittest": ("test_a (T.test_a) ... skipped 'x'\nOK (skipped=2)", 2),
    "Jest": ("  ○ skipped a\nTests:       2 skipped, 1 passed, 3 total", 2),
    "Vitest": (" ✓ v.mjs (3 tests | 2 skipped) 1ms\n      Tests  1 passed | 2 skipped (3)", 2),
    "Mocha": ("  1 passing (2ms)\n  2 pending", 2),
    "AVA": ("  - [skip] a\n  - [skip] b\n  2 tests skipped", 2),
    "Jasmine": ("3 specs, 0 failures, 2 pending specs", 2),
    "tape": ("# SKIP a\nok 1 x # SKIP\n# skip  1", 2),
    "node:test": ("ok 2 - a # SKIP\n# skipped 1", 1),
    "go": ("=== RUN   TestSkip\n--- SKIP: TestSkip (0.00s)\nPASS", 1),
    "bats": ("ok 1 a\nok 2 live # skip no token", 1),
    "a Jest file": ("Test Suites: 1 skipped, 1 passed\nTests:  3 skipped, 1 passed, 4 total", 3),
    "a Vitest file": (" Test Files  1 skipped (1)\n      Tests  3 skipped (3)", 3),
    "Maven": ("Tests run: 3, Skipped: 2, Time elapsed: 0.1 s\nTests run: 3, Skipped: 2", 2),
    "files": ("Skipped 2 files\nblack....(no files to check)Skipped\n12 files skipped", 0),
    "a log": ("10 rows loaded, 250 skipped", 0),
    "two runners": ("1 passed, 2 skipped in 0.1s\nOK (skipped=1)", 3),
    "a script": ("No database, so skipping its tests", 1),
    "titles": ("ok 1 - skips blanks\n  ✔ skipping 2 pending jobs\n# skipped 0", 0),
    "cargo": ("test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured", 0),
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_skips_are_counted(name):
    output, skipped = OUTPUTS[name]
    assert skipped_in(output) == skipped


@pytest.mark.slow
def test_skips_are_shown_wherever_the_pass_is(empty_repo):
    repo = empty_repo
    with_checks(repo, "echo '2 passed, 1 skipped in 0.1s'", gate={"require_checks": True})
    assert ", 1 skipped" in repo.comet("verify").text
    assert ", 1 skipped" in repo.comet("gate").text
    assert repo.comet("verify", "--json").json["verification"]["checks"][0]["skipped"] == 1
    assert "1 test skipped" in repo.comet("verify", "--rev", "HEAD").text
