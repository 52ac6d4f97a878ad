"""A Verifier with no model, for this task's one item."""

import json
import runpy
import sys

request = json.load(sys.stdin)
found = runpy.run_path("titles.py")["slug"]("  Hello,  World! ")
result = "passed" if found == "hello-world" else "failed"
reply = {key: request[key] for key in ("candidate", "execution", "iteration", "attempt")}
reason = f"slug('  Hello,  World! ') gave {found!r}"
print(json.dumps({**reply, "results": [{"id": "A1", "result": result, "reason": reason}]}))
