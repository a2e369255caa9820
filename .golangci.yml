version: "2"
linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - unconvert
  settings:
    # These rules hold the table of folders in docs/architecture.md, in its order.
    depguard:
      rules:
        # It covers every folder that it does not name, so no chain of imports leads from a server to these either.
        product:
          list-mode: lax
          files:
            - $all
            - "!${base-path}/e2e/**"
            - "!${base-path}/cmd/fireworks-bench/**"
            - "!${base-path}/benchmarks/**"
            - "!${base-path}/rig/**"
          deny:
            - { pkg: fireworks/e2e, desc: &apart the servers and the agent carry no benchmark or test rig }
            - { pkg: fireworks/benchmarks, desc: *apart }
            - { pkg: fireworks/rig, desc: *apart }
        benchmarks:
          list-mode: lax
          files: ["${base-path}/cmd/fireworks-bench/**", "${base-path}/benchmarks/**"]
          deny:
            - { pkg: fireworks/e2e, desc: &down imports point down the table of folders in docs/architecture.md }
        rig:
          list-mode: lax
          files: ["${base-path}/rig/**"]
          deny:
            - { pkg: fireworks/e2e, desc: *down }
            - { pkg: fireworks/benchmarks, desc: *down }
        standalone:
          list-mode: lax
          files: ["${base-path}/invoker/standalone/**"]
          deny:
            - { pkg: fireworks/invoker/openwhisk, desc: *down }
        invoker:
          list-mode: lax
          files: ["${base-path}/invoker/**", "!${base-path}/invoker/openwhisk/**", "!${base-path}/invoker/standalone/**"]
          deny:
            - { pkg: fireworks/invoker/openwhisk, desc: *down }
            - { pkg: fireworks/invoker/standalone, desc: *down }
        snapshotter:
          list-mode: lax
          files: ["${base-path}/snapshotter/**"]
          deny: &all-ours [{ pkg: fireworks/, desc: *down }]
          allow:
            [fireworks/snapshotter, fireworks/param-passer, fireworks/sandbox, fireworks/microvm,
            fireworks/netns-setup, fireworks/oci, fireworks/runtimes, fireworks/annotator, fireworks/internal]
        param-passer:
          list-mode: lax
          files: ["${base-path}/param-passer/**"]
          deny: *all-ours
          allow:
            [fireworks/param-passer, fireworks/sandbox, fireworks/microvm, fireworks/netns-setup,
            fireworks/runtimes, fireworks/annotator, fireworks/internal]
        sandbox:
          list-mode: lax
          files: ["${base-path}/sandbox/**"]
          deny: *all-ours
          allow:
            [fireworks/sandbox, fireworks/microvm, fireworks/netns-setup, fireworks/runtimes,
            fireworks/annotator, fireworks/internal]
        microvm:
          list-mode: lax
          files: ["${base-path}/microvm/**"]
          deny: *all-ours
          allow: [fireworks/microvm, fireworks/netns-setup, fireworks/runtimes, fireworks/annotator, fireworks/internal]
        netns-setup:
          list-mode: lax
          files: ["${base-path}/netns-setup/**"]
          deny: *all-ours
          allow: [fireworks/netns-setup, fireworks/runtimes, fireworks/annotator, fireworks/internal]
        oci:
          list-mode: lax
          files: ["${base-path}/oci/**"]
          deny: *all-ours
          allow: [fireworks/oci, fireworks/internal]
        runtimes:
          list-mode: lax
          files: ["${base-path}/runtimes/**"]
          deny: *all-ours
          allow: [fireworks/runtimes, fireworks/annotator, fireworks/internal]
        annotator:
          list-mode: lax
          files: ["${base-path}/annotator/**"]
          deny: *all-ours
          allow: [fireworks/annotator, fireworks/internal]
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "${base-path}/*.go"]
          deny: *all-ours
          allow: [fireworks/internal]
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules
formatters:
  enable:
    - gofmt
