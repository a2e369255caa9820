#!/bin/sh
# Joins the layers and our own guest code, which is in ours/, into the file root: image.sh LANGUAGE DEBIAN RUNTIME.
set -eu
cp -al "$2/root" tree
# PyPy brings later releases of some libraries. Writing over a file would change it in the Debian layer too.
cp -al --remove-destination "$3/root/." tree
cp -a ours tree/opt/fireworks

chroot tree sh /opt/fireworks/runtimes/clones/build.sh
[ "$1" != python ] || PYPY_GC_NURSERY=4MB chroot tree /opt/runtime/bin/python -I -m compileall -q --invalidation-mode unchecked-hash /opt/fireworks
# Both places are searched after an action's own modules.
if [ "$1" = python ]; then
	packages=$(find tree/opt/runtime/lib -maxdepth 2 -name site-packages)
	mkdir -p "$packages/__pycache__"
	mv tree/opt/fireworks/runtimes/python/fireworks_http.py "$packages/"
	mv tree/opt/fireworks/runtimes/python/__pycache__/fireworks_http.* "$packages/__pycache__/"
else
	mkdir tree/node_modules/fireworks-http
	mv tree/opt/fireworks/runtimes/node/fireworks-http.js tree/node_modules/fireworks-http/index.js
	echo '{"name": "fireworks-http", "main": "index.js"}' >tree/node_modules/fireworks-http/package.json
fi
modules=lib/python3.11/lib-dynload
[ ! -d "tree/opt/runtime/$modules" ] || cp -l "tree/usr/$modules"/_gdbm.*-x86_64-linux-gnu.so "tree/opt/runtime/$modules/"

echo "packing the root file system"
# The guest's own mkfs.erofs does it, since hosts' versions differ in their options and defaults. Without noinline_data the
# mount still claims DAX, and every page is copied into the guest's RAM.
mount --bind . "$2/root/mnt"
chroot "$2/root" mkfs.erofs --quiet -Enoinline_data -T 1700000000 /mnt/root /mnt/tree
# Both hypervisors map persistent memory in units of 2 MiB.
truncate --size %2M root
rm -r tree ours
