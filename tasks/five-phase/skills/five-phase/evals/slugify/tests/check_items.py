import re
import sys
from pathlib import Path

report = next(Path().glob("changes/archive/*/verification.md"), None)
if report is None:
    sys.exit("no archived change has a verification.md")
agreed = set(re.findall(r"(?m)^- (A\d+):", report.with_name("proposal.md").read_text("utf-8")))
passed = set(re.findall(r"(?m)^- (A\d+): pass", report.read_text("utf-8")))
if not agreed or agreed != passed:
    sys.exit(f"the proposal has {sorted(agreed)}, and the report passes {sorted(passed)}")
