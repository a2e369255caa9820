#!/bin/sh
# Builds fireworks.tar and pause.tar in a folder, with no registry: images.sh FOLDER. The base is the guests' Debian.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
cd "$1"

export CONTAINERS_STORAGE_CONF="$PWD/storage.conf" TMPDIR="$PWD"
printf '[storage]\ndriver = "overlay"\ngraphroot = "%s/storage"\nrunroot = "%s/storage/run"\n' "$PWD" "$PWD" >storage.conf

# import SOURCE PATH IMAGE ENTRYPOINT
import() {
	container=$(buildah from scratch)
	buildah add --quiet "$container" "$1" "$2"
	buildah config --entrypoint "$4" "$container"
	buildah commit --quiet --rm "$container" "$3" >/dev/null
}
import /bin/busybox /sleep docker-archive:pause.tar:localhost/pause:test '["/sleep", "inf"]'
import "${FIREWORKS_CACHE_DIR:-/var/cache/fireworks}"/layers/debian-*/root / localhost/debian '[]'

if [ "${FIREWORKS_HYPERVISOR-}" != firecracker ]; then
	export QEMU=yes FIREWORKS_FIRECRACKER_BIN=none
fi
BASE=localhost/debian KINDS=nodejs:20 IMAGE=docker-archive:fireworks.tar:localhost/fireworks:test "$root/scripts/container.sh"
