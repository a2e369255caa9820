#!/bin/sh
# Runs a Kubernetes node, under confine.sh or in the emulated KVM host: node.sh KUBECONFIG DNS_IP [FOLDER]. Its eth0 is
# 10.0.2.15, and the tests' side of that link 10.0.2.2. Its /var/lib, or else FOLDER, holds the images.
set -eu
kubeconfig=$1 dns=$2 shares_kernel=true
if [ -n "${3-}" ]; then
	shares_kernel=false
	/run/modprobe --all overlay bridge
	mount --bind "$3" /var/lib
fi
mkdir -p /var/lib/log /var/lib/node/cni
mount --bind /var/lib/log /var/log
mount --make-rshared /
ip route replace default via 10.0.2.2
cd /var/lib/node

# The pods' MTU is that of an overlay network.
cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true, "mtu": 1400,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
# Lowering a process's OOM score takes a capability that root may lack in a sandbox, here and below.
cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni"}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [$dns]
clusterDomain: cluster.local
resolvConf: ""
protectKernelDefaults: $shares_kernel
oomScoreAdj: 0
failSwapOn: false
volumePluginDir: $PWD/plugins
runtimeRequestTimeout: 5m
# The node shares this machine's disk, however full that is.
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
END

containerd --config containerd.toml >/var/log/containerd.log 2>&1 &
kube-proxy --kubeconfig "$kubeconfig" --hostname-override node-1 --cluster-cidr 10.244.0.0/24 --oom-score-adj 0 \
	--conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 \
	>/var/log/kube-proxy.log 2>&1 &
ctr --connect-timeout 5m version >/dev/null
kubelet --config kubelet.yaml --kubeconfig "$kubeconfig" --hostname-override node-1 --node-ip 10.0.2.15 \
	--node-labels openwhisk-role=invoker >/var/log/kubelet.log 2>&1 || tail /var/log/*.log
exit 1
