#!/bin/sh
# Installs what is missing for one purpose: install.sh build|run|check|test-vms|test-pools|test-pypy|test-ship|container|test-kube|bench.
# Debian's packages go on the system, and all else into .tools/, which may be a link to another checkout's. Once
# everything is there it does nothing and needs no network.
set -eu
cd "$(dirname "$0")/.."
tools=$(realpath -m .tools)

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

packages() {
	missing=
	for package; do
		dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
	done
	[ -n "$missing" ] || return 0
	echo "Installing$missing"
	as_root apt-get -qq update
	# shellcheck disable=SC2086 # The names have no spaces.
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --yes --no-install-recommends $missing >/dev/null
}

# once NAME INPUTS COMMAND... runs the command unless it has succeeded with the same inputs.
once() {
	stamp=$tools/$1.done
	wanted=$(echo "$2 $tools" | sha256sum)
	[ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
	echo "Installing $1"
	mkdir -p "$tools"
	rm -rf "${tools:?}/$1" "$stamp"
	shift 2
	"$@"
	echo "$wanted" >"$stamp"
}

make_installer() {
	/usr/bin/python3 -m venv "$tools/installer"
	"$tools/installer/bin/pip" install --quiet --requirement runtimes/recipes/installer.txt
}

# conda NAME SPEC... installs into .tools/NAME.
conda() {
	name=$1
	shift
	packages ca-certificates python3-venv
	once installer "$(cat runtimes/recipes/installer.txt)" make_installer
	once "$name" "$*" "$tools/installer/bin/python" runtimes/recipes/conda_install.py "$tools/$name" "$tools/$name" "$@"
}

python_packages() {
	"$tools/languages/bin/python" -m venv "$tools/python"
	"$tools/python/bin/pip" install --quiet --requirement runtimes/python/requirements.txt \
		--requirement runtimes/recipes/installer.txt --requirement scripts/requirements.txt
}

# Installing the package would start a server on the machine.
unpack_registry() {
	mkdir "$tools/registry"
	as_root apt-get -qq update
	(cd "$tools/registry" && apt-get -qq -o APT::Sandbox::User=root download docker-registry && dpkg-deb --extract ./*.deb . && rm ./*.deb)
}

case $1 in
build)
	conda go go-nocgo==1.26.3
	;;
run)
	packages ca-certificates iptables mmdebstrap python3-venv qemu-system-x86 util-linux
	;;
check)
	packages btrfs-progs curl default-jre-headless e2fsprogs gcc libc6-dev shellcheck tcc xfsprogs
	conda jdk8 openjdk==8.0.472
	once registry docker-registry unpack_registry
	conda languages nodejs==20.20.2 python==3.11.17 golangci-lint==2.12.2
	once python "$(cat runtimes/python/requirements.txt scripts/requirements.txt)" python_packages
	[ -d node_modules ] || rm -f "$tools/npm.done"
	once npm "$(cat package-lock.json)" env PATH="$tools/languages/bin:$PATH" npm ci --no-audit --no-fund --loglevel=error
	;;
test-vms)
	# It is systemd-sysv, and not systemd, that would become the machine's init.
	packages curl default-jre-headless e2fsprogs iproute2 kmod maven nftables redis-server systemd
	# Later releases moved virtiofsd out of QEMU's packages.
	[ -x /usr/lib/qemu/virtiofsd ] || packages virtiofsd
	conda couchdb couchdb==3.3.1
	conda etcd etcd==3.4.16
	conda s3 minio-server==2025.01.20.14.49.07
	once kafka "$(cat rig/pom.xml)" mvn --batch-mode --quiet --file rig/pom.xml \
		org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies -DoutputDirectory="$tools/kafka"
	;;
test-pools)
	# Debian has no MongoDB, and its packages of the other two would start servers on the machine.
	conda postgresql postgresql==18.6
	conda mysql mysql-server==9.6.0
	conda mongodb mongodb==8.0.23
	;;
test-pypy)
	packages patchelf
	;;
test-ship)
	packages bash-completion fish git iproute2 systemd zsh
	;;
container)
	packages buildah
	;;
test-kube)
	packages busybox-static containernetworking-plugins e2fsprogs jq openssl
	# Debian's would displace the one that came with Docker.
	command -v containerd >/dev/null || packages containerd
	conda kubernetes kubernetes-server==1.34.3 kubernetes-client==1.34.3 kubernetes-helm==4.2.0 etcd==3.4.16 coredns==1.8.4
	;;
bench)
	packages e2fsprogs runsc
	# Debian's would displace the one that came with Docker.
	command -v runc >/dev/null || packages runc
	;;
*)
	echo "usage: $0 build|run|check|test-vms|test-pools|test-pypy|test-ship|container|test-kube|bench" >&2
	exit 2
	;;
esac
