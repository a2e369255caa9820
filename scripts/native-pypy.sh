#!/bin/sh
# Copies the guests' PyPy to bin/pypy, where it runs on this machine for the launcher's tests. It needs root.
set -eu
cd "$(dirname "$0")/../bin"
image=$(./fireworks image pypy | sed "s/^[^ ]* *//")
rm -rf pypy
cp -a "$(dirname "$image")"/../runtime-pypy*/root pypy
cd pypy

# It has to find its own C library, whatever this machine's is.
libraries=$PWD/usr/lib/x86_64-linux-gnu
patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" --force-rpath --set-rpath "$libraries" usr/bin/pypy3.11
rm -r opt/runtime/bin
usr/bin/pypy3 -m venv --without-pip opt/runtime
chown -R --reference=.. .
