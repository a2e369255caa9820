#!/bin/sh
# Becomes the systemd of a container, under testbed/confine.sh: systemd.sh PROGRAM UNIT. The machine's files are seen
# through an overlay, and its own units are hidden, so that nothing else starts and nothing of the machine's changes.
set -eu
program=$1 unit=$2
for top in etc usr; do
	mkdir "/run/$top" "/run/$top-work"
	mount -t overlay -o "lowerdir=/$top,upperdir=/run/$top,workdir=/run/$top-work" overlay "/$top"
done
mkdir /run/kept
cp -P /lib/systemd/system/systemd-journald.s* /lib/systemd/system/*.target /lib/systemd/system/systemd-exit.service /run/kept
for hidden in /etc/systemd/system /lib/systemd/system /lib/systemd/system-generators /var/log; do
	mount -t tmpfs tmpfs $hidden
done
cp -P /run/kept/* /lib/systemd/system
ln -sf multi-user.target /lib/systemd/system/default.target
systemctl --root / add-wants sysinit.target systemd-journald.service
rm -f /etc/machine-id
systemd-machine-id-setup

# From here on it is what docs/install.md leaves.
install -D "$program" /usr/local/bin/fireworks
mkdir -p /usr/local/lib/systemd/system
sed 's|@PREFIX@|/usr/local|' "$unit" >/usr/local/lib/systemd/system/fireworks.service
cp /var/lib/environment /etc/default/fireworks

# Under version 2, systemd divides the cgroup that it starts in, and only the container's top one has controllers to give.
[ ! -e /sys/fs/cgroup/cgroup.controllers ] || echo $$ >/sys/fs/cgroup/cgroup.procs
touch /run/console
[ ! -e /dev/console ] || mount --bind /run/console /dev/console
exec env -i container=fireworks-test /lib/systemd/systemd
