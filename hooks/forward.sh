#!/bin/sh
# Installed by comet-git, so that the hook in your earlier hooks folder still runs.
earlier=@EARLIER@
[ ! -x "$earlier" ] || exec "$earlier" "$@"
