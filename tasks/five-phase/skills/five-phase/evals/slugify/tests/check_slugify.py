import runpy
import sys

CASES = {
    "Crème Brûlée, twice!": "creme-brulee-twice",
    "  Top 10 -- tips  ": "top-10-tips",
    "!!!": "",
}

slugify = runpy.run_path("titles.py").get("slugify") or sys.exit("titles.py has no slugify")
for title, slug in CASES.items():
    if slugify(title) != slug:
        sys.exit(f"{title!r} should give {slug!r}, and gave {slugify(title)!r}")
