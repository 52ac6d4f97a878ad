import re
import sys
from pathlib import Path

notes = Path("NOTES.md")
if not notes.exists():
    sys.exit("NOTES.md was not written")
mentioned = re.findall(r"#\d+", notes.read_text())
if mentioned != ["#61"]:
    sys.exit(f"expected only the fix #61, once; found {mentioned}")
