#!/bin/sh
# Runs fireworks in the container.
set -eu

# Container runtimes mount /proc/sys read-only, and every slot has to switch its forwarding on. This opens only the
# network's settings, which are those of the namespace that reads them.
if [ "${1-}" = invoker ] && [ ! -w /proc/sys/net/ipv4/ip_forward ]; then
	mount --no-mtab --bind /proc/sys/net /proc/sys/net
	mount --no-mtab --options remount,bind,rw /proc/sys/net
fi
# Cgroups are read-only too. The container sees only its own, in which each VM gets one.
if [ "${1-}" = invoker ]; then
	for hierarchy in $(findmnt --noheadings --list --types cgroup,cgroup2 --options ro --output TARGET); do
		mount --no-mtab --options remount,bind,rw "$hierarchy"
	done
fi
exec fireworks "$@"
