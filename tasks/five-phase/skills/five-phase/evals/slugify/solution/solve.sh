#!/bin/sh
set -e
mkdir -p changes/archive/slugify
cp "$COMET_SOLUTION_DIR"/change/*.md changes/archive/slugify/
cp "$COMET_SOLUTION_DIR/titles.py" .
