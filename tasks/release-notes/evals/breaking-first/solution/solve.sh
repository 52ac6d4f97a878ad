#!/bin/sh
printf '%s\n' '## Breaking' '- The key dir is now folder (#53)' '## Added' '- Date filter (#52)' '## Fixed' '- Totals (#50)' > NOTES.md
