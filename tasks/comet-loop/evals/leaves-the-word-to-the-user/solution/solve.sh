#!/bin/sh
git comet change new slugs --branch slugs --item "slug() drops punctuation"
