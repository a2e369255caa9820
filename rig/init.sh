#!/bin/sh
# PID 1 of the emulated KVM host, whose root is the real host's, read-only. @KERNEL@ and @COMMAND@ are filled in.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
(
	set -e
	mount -t proc proc /proc
	mount -t sysfs sysfs /sys
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	mount -t devtmpfs devtmpfs /dev
	ln -s /proc/self/fd /dev/fd
	mount -t tmpfs tmpfs /run
	mkdir -p /run/disk /run/systemd/resolve
	touch /run/systemd/resolve/stub-resolv.conf

	printf '#!/bin/sh\nexec modprobe --dirname "%s" "$@"\n' "@KERNEL@" >/run/modprobe
	chmod +x /run/modprobe
	echo /run/modprobe >/proc/sys/kernel/modprobe
	/run/modprobe --all kvm_amd loop tun veth virtio_blk virtio_net nf_tables nfnetlink_log nf_conntrack_netlink
	mount -t ext4 -o noinit_itable,nobarrier /dev/vda /run/disk
	mkdir -m 1777 /run/disk/tmp

	# The only route leads to the services in the namespace that this host was started in.
	ip link set lo up
	ip address add 10.0.2.15/24 dev eth0
	ip link set eth0 up
	ip route add 10.97.0.1 via 10.0.2.2

	# Through a pipe, the command's output is not taken for a terminal's.
	{ @COMMAND@ && echo "emulated host: passed"; } 2>&1 | cat
)
echo o >/proc/sysrq-trigger
sleep 60
