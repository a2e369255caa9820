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
ours='ca-certificates e2fsprogs erofs-utils kcat kmod netbase procps tcc tzdata'
# These are what the stock images and their base, buildpack-deps, give an action at run time. docs/actions.md lists the rest.
stock_commands='bzip2 curl file git gnupg graphicsmagick imagemagick make openssh-client patch unzip wget xz-utils zip'
stock_data='fontconfig fonts-dejavu-core fonts-urw-base35'
stock_libraries='libcairo2 libevent-2.1-7 libffi8 libgdbm6 libglib2.0-0 libgomp1 libjpeg62-turbo libmagickcore-6.q16-6-extra
	libmariadb3 libmaxminddb0 libncurses6 libncursesw6 libpangocairo-1.0-0 libpng16-16 libpq5 libreadline8 librsvg2-2 libsqlite3-0
	libtiff6 libwebp7 libxml2 libxslt1.1 libyaml-0-2'
# conda-forge builds Python without dbm.gnu. Debian's module suits any Python 3.11, so it is unpacked without Debian's Python.
# shellcheck disable=SC2016 # mmdebstrap gives each hook the new root as $1.
mmdebstrap --mode=root --variant=apt --architectures=amd64 --keyring="$PWD/inputs/keys" \
	--include="$ours $stock_commands $stock_data $stock_libraries" \
	--aptopt='Acquire::Retries "3"' --aptopt='Acquire::Languages "none"' \
	--dpkgopt='force-unsafe-io' \
	--dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*/*' \
	--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
	--customize-hook='chroot "$1" sh -euc "mkdir /kernel; cd /kernel
		apt-cache depends linux-image-6.12-cloud-amd64 | sed -n \"s/^ *Depends: //p\" |
			xargs apt-get -o APT::Sandbox::User=root download"' \
	--customize-hook='chroot "$1" sh -euc "cd /tmp; apt-get -o APT::Sandbox::User=root download python3-gdbm
		dpkg-deb --extract python3-gdbm*.deb /; rm python3-gdbm*.deb"' \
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

# Debian 12's GraphicsMagick looks for Helvetica, Times and Courier under file names that its fonts no longer have.
mkdir -p root/usr/share/fonts/type1/gsfonts
for family in n019=NimbusSans n021=NimbusRoman n022=NimbusMonoPS; do
	for style in 003l=Regular 004l=Bold 023l=Italic 024l=BoldItalic; do
		ln -s "../../X11/Type1/${family#*=}-${style#*=}.pfb" "root/usr/share/fonts/type1/gsfonts/${family%=*}${style%=*}.pfb"
	done
done
# Fontconfig trusts its cache only while the folders keep their times, and image.sh gives this one to all files.
find root/usr/share/fonts root/usr/local/share/fonts -type d -exec touch --date @1700000000 {} +
chroot root fc-cache --force

# mmdebstrap copies the first two from the host. The agent writes the guest's own.
rm -f root/etc/resolv.conf root/etc/hostname root/etc/hosts
