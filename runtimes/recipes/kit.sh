#!/bin/sh
# Gathers in kit/ what the initramfs of a guest on an OCI image holds besides the agent: kit.sh DEBIAN JAVA_AGENT.
set -eu
mkdir -p kit/.fireworks
cp inputs/built/bridge kit/.fireworks/
cp -r "$2/agent" kit/.fireworks/java

mkfs=/usr/sbin/mkfs.ext4
for file in $mkfs /etc/mke2fs.conf $(chroot "$1/root" ldd $mkfs | grep -o '/[^ ]*'); do
	mkdir -p "kit${file%/*}"
	# The links have to be followed inside that root.
	chroot "$1/root" cat "$file" >"kit$file"
done
