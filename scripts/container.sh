#!/bin/sh
# Builds the invoker's container image with buildah, as root, from what `make container` has put in bin/.
#   IMAGE                      its name, or any destination that buildah can write, such as docker-archive:FILE:NAME
#   KINDS                      the guest images in it (default: all), such as "nodejs:20 python:3.11 pypy"
#   BASE                       a Debian 12 image to build on
#   QEMU                       yes adds QEMU, for nodes without KVM
#   FIREWORKS_FIRECRACKER_BIN  a Firecracker with its jailer beside it, or none (default: download the official release)
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
cache=${FIREWORKS_CACHE_DIR:-/var/cache/fireworks}

# shellcheck disable=SC2086 # KINDS is a list.
images=$("$root/bin/fireworks" image ${KINDS:---all})

# Beside the guest images, so that they can be linked instead of copied.
context=$(mktemp -d "$cache/context.XXXXXX")
trap 'rm -rf "$context"' EXIT
trap 'exit 130' INT TERM
mkdir -m 755 "$context/bin" "$context/layers"
echo "$images" | while read -r _ file; do
	cp -al "$(dirname "$file")" "$context/layers/"
done
install "$root/bin/fireworks" "$root/bin/fireworks-bench" "$root/bin/fireworks-deviceplugin" "$context/bin/"
install "$root/helm/entrypoint.sh" "$context/bin/fireworks-entrypoint"

firecracker=${FIREWORKS_FIRECRACKER_BIN:-$("$root/bin/getfirecracker" -cache-dir "$cache" -url "${FIREWORKS_FIRECRACKER_URL-}")}
if [ "$firecracker" != none ]; then
	install "$firecracker" "$context/bin/firecracker"
	install "$(dirname "$firecracker")/$(basename "$firecracker" | sed s/firecracker/jailer/)" "$context/bin/jailer"
fi

set -- --tag "${IMAGE:-localhost/fireworks:latest}"
[ -z "${BASE-}" ] || set -- "$@" --build-arg "BASE=$BASE"
[ "${QEMU-}" != yes ] || set -- "$@" --build-arg EXTRA_PACKAGES=qemu-system-x86
buildah build --isolation chroot --file "$root/helm/Containerfile" "$@" "$context"
