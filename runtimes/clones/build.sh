#!/bin/sh
# Builds the launchers' native parts beside their sources, for a guest image and for the tests that need no VM.
set -eu
cd "$(dirname "$0")"
tcc -shared -nostdlib -o preload.so watch.c draws.c fork.c contacts.c
[ ! -d ../node ] || tcc -shared -nostdlib -o ../node/addon.node ../node/addon.c
