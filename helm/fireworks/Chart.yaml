apiVersion: v2
name: fireworks
description: OpenWhisk invokers that run actions in Firecracker microVMs, restored from snapshots
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
