#!/bin/sh
# Builds what all guests share, in the current folder: root/ (Debian), kernel/ (the unpacked kernel package) and
# modules/ (those that the agent loads, numbered in load order).
set -eu

# The host's keyring may be older than Debian 12, so that release's public keys come with us. They are Debian's, from its
# package debian-archive-keyring, and expire in January 2031:
#   B8B80B5B623EAB6AD8775C45B7C5D7D6350947F8  the archive
#   05AB90340C0C5E797F44A8C8254CF3B5AEC0A8F0  the security archive
#   4D64FEC119C2029067D6E791F8D2585B8783D481  the stable release
mkdir inputs/keys
cp inputs/recipes/debian-12.asc inputs/keys/
# All three sources are named, because an older mmdebstrap takes Debian 12 for unreleased and leaves out its updates.
mirror=http://deb.debian.org/debian
# shellcheck disable=SC2016 # mmdebstrap gives each hook the new root as $1.
mmdebstrap --mode=root --variant=apt --architectures=amd64 --keyring="$PWD/inputs/keys" \
	--include=ca-certificates,curl,e2fsprogs,erofs-utils,kcat,kmod,netbase,procps,tcc,tzdata,unzip,xz-utils,zip \
	--aptopt='Acquire::Retries "3"' --aptopt='Acquire::Languages "none"' \
	--dpkgopt='force-unsafe-io' \
	--dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*/*' \
	--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
	--customize-hook='chroot "$1" sh -euc "mkdir /kernel; cd /kernel
		apt-cache depends linux-image-6.12-cloud-amd64 | sed -n \"s/^ *Depends: //p\" |
			xargs apt-get -o APT::Sandbox::User=root download"' \
	bookworm root "deb $mirror bookworm main" "deb $mirror bookworm-updates main" "deb $mirror-security bookworm-security main"

# shellcheck disable=SC2016 # The shell in the chroot expands these.
chroot root sh -euc '
	cd /kernel
	dpkg-deb --extract ./*.deb .
	rm -r ./*.deb
	version=$(ls lib/modules)
	depmod --basedir /kernel "$version"
	mkdir /modules
	modprobe --dirname /kernel --set-version "$version" --show-depends --all \
		virtio_mmio virtio_blk virtio_net virtio_pmem nd_pmem crc32c_generic erofs overlay brd tcp_diag udp_diag msr |
		awk "\$1 == \"insmod\" && !seen[\$2]++ { print 100 + NR, \$2 }" |
		while read -r number path; do
			xz --decompress --stdout "$path" >"/modules/$number-$(basename "$path" .xz)"
		done'
mv root/kernel root/modules .

# mmdebstrap copies the first two from the host. The agent writes the guest's own.
rm -f root/etc/resolv.conf root/etc/hostname root/etc/hosts
