#!/bin/sh
printf '%s\n' '## Fixed' '- The week number is right (#61)' > NOTES.md
