#!/bin/sh
# writing-to.sh DIR COMMAND... runs the command, with sudo if this user can neither write to DIR nor make it.
set -eu
umask 022
dir=$(realpath -m "$1")
shift
until [ -e "$dir" ]; do dir=$(dirname "$dir"); done
[ -w "$dir" ] || exec sudo "$@"
exec "$@"
