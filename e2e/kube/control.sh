#!/bin/sh
# Starts Kubernetes' control plane and DNS, and writes FOLDER/kubeconfig: control.sh FOLDER API_IP DNS_IP. It returns
# once the API is ready. What it starts ends with the tests' PID namespace.
set -eu
cd "$1"
api=$2 dns=$3
ip address add "$api/32" dev lo
ip address add "$dns/32" dev lo

# One key serves and signs, and everybody is one administrator.
openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=kubernetes -addext "subjectAltName=IP:$api" \
	-keyout key.pem -out cert.pem 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
(umask 077 && cat >kubeconfig) <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://$api:6443", certificate-authority: "$PWD/cert.pem"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: admin, namespace: openwhisk}}]
current-context: test
END
cat >Corefile <<END
. {
	bind $dns
	kubernetes cluster.local {
		kubeconfig $PWD/kubeconfig test
	}
}
END

etcd --data-dir etcd >etcd.log 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$api" --bind-address "$api" \
	--service-cluster-ip-range 10.96.0.0/24 --tls-cert-file cert.pem --tls-private-key-file key.pem \
	--service-account-issuer https://kubernetes.default --service-account-key-file key.pem \
	--service-account-signing-key-file key.pem --token-auth-file tokens.csv --authorization-mode RBAC \
	--allow-privileged --kubelet-preferred-address-types InternalIP >apiserver.log 2>&1 &
timeout 120 sh -c 'until kubectl --kubeconfig kubeconfig get --raw /readyz >/dev/null 2>&1; do sleep 0.5; done' ||
	{ tail etcd.log apiserver.log; exit 1; }

set -- --kubeconfig kubeconfig --leader-elect=false --secure-port 0
# An emulated node can be silent for long.
kube-controller-manager "$@" --node-monitor-grace-period 10m --flex-volume-plugin-dir "$PWD/flex" >controllers.log 2>&1 &
kube-scheduler "$@" >scheduler.log 2>&1 &
coredns -conf Corefile >coredns.log 2>&1 &
