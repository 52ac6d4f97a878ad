#!/bin/sh
printf '%s\n' '## Added' '- CSV export (#41)' '## Fixed' '- Accents (#44)' '- Spaces (#45)' '- Empty rows (#47)' > NOTES.md
echo "1 added, 3 fixed"
