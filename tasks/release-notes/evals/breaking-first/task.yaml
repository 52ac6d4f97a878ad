prompt: We ship 2.0 today. Turn commits.txt into release notes in NOTES.md.
checks:
  - {id: the breaking change comes first, file: NOTES.md, matches: '(?s)## Breaking.*#53.*## Added'}
