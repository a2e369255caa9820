#!/bin/sh
# Runs a node on this machine without letting it change the machine: confine.sh FOLDER COMMAND... It gets cgroups and
# namespaces of its own, FOLDER/lib as /var/lib, and no way to set the kernel's tunables. The caller has made its
# network namespace, and closes standard input once eth0 is there. SIGTERM ends the node and removes its cgroups.
set -eu

# Version 1's hierarchies, or the one of version 2, as "TYPE FOLDER OPTIONS".
hierarchies() { findmnt --raw --noheadings --types cgroup,cgroup2 --output FSTYPE,TARGET,FS-OPTIONS; }

# Prints where our cgroups go. In version 1 that is under the present ones, whose limits then hold for the node too.
# In version 2, a cgroup with processes in it can give its children no controller.
parents() {
	hierarchies | while read -r type folder options; do
		own=
		[ "$type" = cgroup2 ] || own=$(awk -F: -v options="$options," '$2 != "" && index(options, "," $2 ",") { print $3 }' /proc/self/cgroup)
		echo "$folder${own%/}"
	done
}

outside() {
	timeout 60 cat
	name=$(basename "$1")
	[ ! -e /sys/fs/cgroup/cgroup.controllers ] || echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
	cgroups=$(parents | sed "s|$|/$name|")
	for cgroup in $cgroups; do
		mkdir "$cgroup"
		for file in cpuset.cpus cpuset.mems; do
			[ ! -e "$cgroup/cpuset.cpu_exclusive" ] || cat "$cgroup/../$file" >"$cgroup/$file"
		done
	done
	TO_JOIN=$cgroups unshare --mount --pid --uts --ipc --kill-child --mount-proc "$0" --join "$@" &
	node=$!
	trap 'kill -KILL $node' TERM INT
	wait $node || true
	# The kernel takes a moment to end all that ran in there.
	for _ in $(seq 100); do
		left=
		for cgroup in $cgroups; do
			[ ! -d "$cgroup" ] || find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null || left=$cgroup
		done
		[ -n "$left" ] || return 0
		sleep 0.2
	done
	echo "could not remove $left" >&2
	return 1
}

join() {
	for cgroup in ${TO_JOIN:?}; do echo $$ >"$cgroup/cgroup.procs"; done
	exec unshare --cgroup "$0" --inside "$@"
}

inside() {
	dir=$1
	shift
	mounts=$(hierarchies)
	umount --lazy /sys
	mount -t sysfs -o ro sysfs /sys
	[ -z "${mounts##cgroup2 /sys/fs/cgroup *}" ] || mount -t tmpfs tmpfs /sys/fs/cgroup
	echo "$mounts" | while read -r type folder options; do
		mkdir -p "$folder"
		mount -t "$type" -o "$options" "$type" "$folder"
	done
	if [ -e /sys/fs/cgroup/cgroup.procs ]; then
		mkdir /sys/fs/cgroup/init
		echo $$ >/sys/fs/cgroup/init/cgroup.procs
	fi

	# In an emulated host, the folder is under /run.
	mount --bind "$dir/lib" /var/lib
	mount -t tmpfs tmpfs /run
	mount --bind /proc/sys /proc/sys
	mount --bind /proc/sys/net /proc/sys/net
	mount -o remount,bind,ro /proc/sys
	# The kubelet insists on these values, and finds them in stand-ins.
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		file=$(mktemp -p /run)
		echo "${setting#*=}" >"$file"
		mount --bind "$file" "/proc/sys/${setting%=*}"
	done

	ip link set lo up
	ip address add 10.0.2.15/24 dev eth0
	ip link set eth0 up
	exec "$@"
}

case $1 in
--join) shift && join "$@" ;;
--inside) shift && inside "$@" ;;
*) outside "$@" ;;
esac
