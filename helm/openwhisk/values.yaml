# Values for the openwhisk-deploy-kube chart, not for ours. See docs/kubernetes.md.

whisk:
  # That chart reads this file from its own folder, so write it there first with add-kinds.jq. Without it the
  # controller gets an empty manifest, and does not start.
  runtimes: runtimes-fireworks.json
  loadbalancer:
    # Every invoker runs blackbox actions, not only the tenth with the highest IDs.
    blackboxFraction: "100%"

# A release with the FPC scheduler needs none of this file.
scheduler:
  enabled: false

controller:
  # A lean controller runs actions itself.
  lean: false
  # From OpenWhisk 2.0 on, the controller's own defaults are the FPC scheduler's. The third option keeps it from setting
  # the highest IDs aside for blackbox actions. This replaces any options of yours.
  options: >-
    -Dwhisk.spi.LoadBalancerProvider=org.apache.openwhisk.core.loadBalancer.ShardingContainerPoolBalancer
    -Dwhisk.spi.EntitlementSpiProvider=org.apache.openwhisk.core.entitlement.LocalEntitlementProvider
    -Dwhisk.loadbalancer.managed-fraction=100%

# Only this factory's invokers have a count that can be zero.
invoker:
  containerFactory:
    impl: kubernetes
    kubernetes:
      replicaCount: 0
