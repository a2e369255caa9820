#!/bin/sh
# Runs fireworks in the container.
set -eu

[ "${1-}" = invoker ] || exec fireworks "$@"

# Container runtimes mount /proc/sys read-only, and every slot has to switch its forwarding on. This opens only the
# network's settings, which are those of the namespace that reads them.
if [ ! -w /proc/sys/net/ipv4/ip_forward ]; then
	mount --no-mtab --bind /proc/sys/net /proc/sys/net
	mount --no-mtab --options remount,bind,rw /proc/sys/net
fi
# Cgroups are read-only too, and each VM gets one inside the container's. The first is version 2, and the rest version 1.
for hierarchy in /sys/fs/cgroup /sys/fs/cgroup/cpu /sys/fs/cgroup/memory /sys/fs/cgroup/pids; do
	if [ -e $hierarchy/cgroup.procs ] && [ ! -w $hierarchy/cgroup.procs ]; then
		mount --no-mtab --options remount,bind,rw $hierarchy
	fi
done
exec fireworks "$@"
