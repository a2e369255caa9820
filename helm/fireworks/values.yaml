image:
  # Required: where you pushed the image of `make container`.
  repository: ""
  tag: latest
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The openwhisk-deploy-kube release, which must be in the same namespace. Its ConfigMaps and Secrets give CouchDB's
# address, credentials and databases, the API host and the key for `helm test`.
openwhisk:
  release: owdev
  # sharding, or fpc if it has scheduler.enabled.
  scheduler: sharding
  # Its k8s.domain.
  clusterDomain: cluster.local
  # Its metrics.userMetricsEnabled.
  userEvents: false
  # Its controllers' whisk.activation.store-blocking-result-level and store-non-blocking-result-level.
  storeBlockingResultLevel: STORE_ALWAYS
  storeNonBlockingResultLevel: STORE_ALWAYS
  # Its controllers' whisk.loadbalancer.managed-fraction and blackbox-fraction.
  managedFraction: 1
  blackboxFraction: 1
  # A Secret whose ca.crt signed the API host's certificate.
  apiCaSecret: ""
  # A Secret with the keys aes-128 and aes-256, or one of them, if the controller encrypts parameters.
  encryptionSecret: ""
  # For `helm test`. Empty: the release's controller.
  controllerUrl: ""
  # For `helm test` under the scheduler fpc: a Secret whose `auth` is the key of a namespace that these invokers serve.
  # Empty: the key of whisk.system.
  testSecret: ""

# That release keeps its Kafka settings in no ConfigMap, so they are repeated here.
kafka:
  # host:port. Empty: the release's first broker.
  brokers: []
  # Its whisk.kafka.topics.prefix and whisk.kafka.replicationFactor.
  topicPrefix: ""
  replication: 1
  eventsTopicPrefix: ""
  tls:
    enabled: false
    # A Secret with ca.crt. Empty: the public authorities.
    caSecret: ""
    # A Secret with tls.crt and tls.key, for brokers that ask for a client's certificate.
    clientSecret: ""
  sasl:
    # plain, scram-sha-256 or scram-sha-512.
    mechanism: ""
    # A Secret with username and password.
    secret: ""

# For the scheduler fpc.
etcd:
  # host:port, or https://host:port. Empty: the release's etcd.
  endpoints: []
  # The release's etcd.clusterName. Empty: whisk.
  clusterName: ""
  # A Secret with ca.crt, and one with tls.crt and tls.key. Either turns TLS on.
  caSecret: ""
  clientSecret: ""

couchdb:
  # A Secret whose ca.crt signed CouchDB's certificate.
  caSecret: ""

# For controllers that keep actions' code in S3: their whisk.s3 settings.
s3:
  bucket: ""
  prefix: ""
  # Empty: Amazon's.
  url: ""
  region: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Empty: the node's role.
  secret: ""
  # A Secret whose ca.crt signed the server's certificate.
  caSecret: ""

invoker:
  # A node gets the lowest free ID from this one on, and keeps it.
  firstId: 0
  # For the scheduler fpc: the only namespaces whose calls come here, and what actions can ask for as invoker-resources.
  dedicatedNamespaces: []
  tags: []
  # For the VMs of one node. The pod requests 1 GiB more, unless resources says otherwise.
  memoryMiB: 4096
  # How long a stopping invoker may take over what it holds. It grows with the release's whisk.limits.actions.time.max.
  drainSeconds: 360
  # qemu emulates, for trying the chart without KVM. It needs an image built with QEMU=yes.
  hypervisor: firecracker
  # How parameters reach a new VM: kafka, kcat or direct.
  params: kafka
  # Such as {"nodejs:14": "nodejs:20"}.
  kindAliases: {}
  # Kinds to run on a container image of your choice, such as {"nodejs:14": "openwhisk/action-nodejs-v14:1.20.0"}.
  kindImages: {}
  # A ConfigMap whose runtimes.json names the other kinds' images. Empty: the manifest that the controller has.
  runtimesConfigMap: ""
  # The most processors that an action may ask for.
  maxActionCpus: 4
  # The largest parameters or result. 0: the release's whisk.limits.activation.payload.max, as its Kafka topic shows it.
  maxPayloadMiB: 0
  # Further flags of `fireworks invoker`.
  extraArgs: []

snapshots:
  # On each node, in a subfolder NAMESPACE.RELEASE. Its file system must allow devices and programs, for the jails.
  hostPath: /var/lib/fireworks
  diskMiB: 10240

# The container images that actions run on. See docs/registries.md.
actionImages:
  # Secrets of the type kubernetes.io/dockerconfigjson. Each is for all OpenWhisk namespaces, or for the one that it names:
  # [{name: hub-login}, {name: team-login, namespace: team}]. A change to a Secret needs no restart.
  pullSecrets: []
  # Registries at private addresses, as HOST[:PORT]. No others there are used, mirrors included.
  allowedRegistries: []
  # As [REGISTRY=]HOST[:PORT][/PREFIX]. One that names no registry mirrors Docker Hub.
  mirrors: []
  # A Secret whose ca.crt signed registries' certificates. The public authorities are trusted too.
  caSecret: ""
  # Under snapshots.hostPath, in addition to snapshots.diskMiB. One image may take half.
  diskMiB: 20480

# Guests reach public IPv4 addresses, and nothing else.
egress:
  # Private ranges to open. Never the pods' range: Kafka's and CouchDB's pods are in it.
  allow: []
  # Lets the release's own packages (alarms, the Kafka feed and `wsk api`) reach its nginx, API gateway and CouchDB.
  systemPackages: true
  # The release's apigw.apiPort.
  apiGatewayPort: 9000
  # Further services for one OpenWhisk namespace's calls of its own actions, such as {team: ["db.team.svc.cluster.local:5432"]}.
  services: {}
  # Ranges to close, even if they are public or allowed.
  deny: []
  # Also close the addresses behind the Kubernetes API's Service, as they are at each install and upgrade. Helm must be
  # allowed to read that EndpointSlice, in the namespace default.
  denyApiServer: true

# How the invoker gets /dev/kvm and /dev/net/tun.
devices:
  # plugin: from the chart's device plugin. external: from yours, by the resources below. privileged: as a privileged pod.
  from: plugin
  # For external, such as {"example.com/kvm": 1, "example.com/tun": 1}.
  resources: {}
  # For plugin.
  kubeletPluginDir: /var/lib/kubelet/device-plugins

metrics:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # A ConfigMap with a Grafana dashboard.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
  # Prometheus's namespace. The OpenWhisk release's network policies shut other namespaces out; this lets one in.
  fromNamespace: ""

# A trace of each activation. See docs/tracing.md.
tracing:
  # The URL of an OpenTelemetry collector, such as http://otel-collector.monitoring:4318. Empty: no traces.
  otlpEndpoint: ""
  # A Secret whose ca.crt signed the collector's certificate.
  caSecret: ""
  # A Secret whose `headers` go with each request to the collector, as NAME=VALUE,NAME=VALUE.
  headersSecret: ""
  # OpenTelemetry's own variables, such as {OTEL_TRACES_SAMPLER: always_on}.
  env: {}

# The nodes of the stock invokers.
nodeSelector:
  openwhisk-role: invoker
tolerations:
  - {key: openwhisk-role, operator: Equal, value: invoker, effect: NoSchedule}
priorityClassName: ""
podAnnotations: {}
resources:
  requests:
    cpu: 500m
# How many nodes are upgraded at once.
maxUnavailable: 1
