#!/bin/sh
# Unpacks images into FOLDER/lib, which becomes the node's /var/lib: import.sh FOLDER ARCHIVE... An emulated node would
# take many minutes to do that itself.
set -eu
dir=$1
shift
cat >"$dir/import.toml" <<END
version = 2
root = "$dir/lib/containerd"
state = "$dir/import"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
grpc.address = "$dir/import.sock"
END
containerd --config "$dir/import.toml" --log-level error &
containerd=$!
trap 'kill $containerd; wait' EXIT
for archive; do
	ctr --address "$dir/import.sock" --connect-timeout 1m --namespace k8s.io images import "$archive"
done
