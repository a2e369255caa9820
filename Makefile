PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^version: //p' helm/fireworks/Chart.yaml)
# A tree without .git may lie inside another project's repository.
COMMIT := $(if $(wildcard .git),$(shell git rev-parse --short HEAD 2>/dev/null))
RELEASE := fireworks-$(VERSION)-linux-amd64

export PATH := $(CURDIR)/.tools/go/bin:$(CURDIR)/.tools/python/bin:$(CURDIR)/.tools/languages/bin:$(CURDIR)/.tools/registry/usr/bin:$(PATH):/usr/sbin:/sbin
export CGO_ENABLED := 0
export GOTOOLCHAIN := local
unexport GOROOT

# VMs need root. Builds are never run with it.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env) env "PATH=$(PATH)"
IN_PREFIX := packaging/writing-to.sh "$(DESTDIR)$(PREFIX)"
QUICK_PACKAGES := $$(go list ./... | grep -v -e /e2e -e /node_modules/)
# E2E takes flags for the VM tests, such as E2E=-test.run=Clones.
RUN_E2E := cd e2e && $(AS_ROOT) ../bin/e2e.test -test.v $(E2E)
PACKAGE_HANDLERS := $(wildcard e2e/testdata/packages/npm/*.js e2e/testdata/packages/pypi/*.py)
# These are the usualPackages of e2e/packages_test.go.
USUAL_HANDLERS := $(addprefix e2e/testdata/packages/,npm/chance.js npm/hyperid.js pypi/pymongo.py pypi/shortuuid.py)
ON_FIRECRACKER := export FIREWORKS_HYPERVISOR=firecracker FIREWORKS_FIRECRACKER_BIN="$(abspath $(FIREWORKS_FIRECRACKER_BIN))"

.PHONY: run build tree install uninstall dist lint test test-quick test-vms test-firecracker e2e-tools e2e-ready container container-ready test-kube bench clean
.PHONY: test-ship test-hosts test-packages test-pools test-memory test-pypy test-footprint soak fuzz bench-network
.NOTPARALLEL:

run: build
	@scripts/install.sh run
	@$(AS_ROOT) scripts/demo.sh

build:
	@scripts/install.sh build
	@# These two get no version, because their hashes name the guest images.
	@go build -trimpath -buildvcs=false -ldflags '-s -w' -o runtimes/built/agent ./runtimes/agent
	@go build -trimpath -buildvcs=false -ldflags '-s -w' -o runtimes/built/bridge ./runtimes/bridge
	@go build -trimpath -buildvcs=false -ldflags '-X main.version=$(VERSION)$(COMMIT:%=+%)' -o bin/fireworks ./cmd/fireworks
	@go build -trimpath -buildvcs=false -ldflags '-s -w' -o benchmarks/systems/built/bareinit ./benchmarks/bareinit
	@go build -trimpath -buildvcs=false -o bin/fireworks-bench ./cmd/fireworks-bench

tree: build
	@packaging/stage.sh bin/tree "$(PREFIX)"

install: tree
	@$(if $(DESTDIR),,scripts/install.sh run)
	@$(IN_PREFIX) mkdir -p "$(DESTDIR)$(PREFIX)"
	$(IN_PREFIX) cp -R --remove-destination bin/tree/. "$(DESTDIR)$(PREFIX)"

uninstall:
	$(IN_PREFIX) env -C "$(DESTDIR)$(PREFIX)" rm -rf bin/fireworks bin/fireworks-bench lib/systemd/system/fireworks.service share/doc/fireworks \
		share/bash-completion/completions/fireworks share/zsh/site-functions/_fireworks share/fish/vendor_completions.d/fireworks.fish

dist: tree
	@mkdir -p dist
	tar -czf dist/$(RELEASE).tar.gz --sort=name --owner=root:0 --group=root:0 --transform 's/^tree/$(RELEASE)/' -C bin tree
	cd dist && sha256sum $(RELEASE).tar.gz >$(RELEASE).tar.gz.sha256

test: lint e2e-tools
	@# Building the images keeps one processor busy, and so do the quick tests that come first. -o leaves out what is done.
	@$(MAKE) --no-print-directory -o build -o e2e-tools e2e-ready & ready=$$!; \
		$(MAKE) --no-print-directory -o build test-quick; quick=$$?; wait $$ready && exit $$quick
	@$(MAKE) --no-print-directory test-memory test-vms test-ship test-kube
	@$(MAKE) --no-print-directory test-pypy PYPY_TESTS=runtimes/python/tests/test_pypy.py
ifdef FIREWORKS_FIRECRACKER_BIN
	@$(MAKE) --no-print-directory test-firecracker
else
	@echo "SKIPPED: the tests on Firecracker, because FIREWORKS_FIRECRACKER_BIN names no binary"
endif

lint: build
	@scripts/install.sh check
	golangci-lint run
	ruff check
	mypy
	PYTHONPATH=annotator/python:runtimes/python lint-imports --no-cache
	npm run --silent lint
	npm run --silent typecheck
	shellcheck .ci/run scripts/*.sh packaging/*.sh benchmarks/*.sh runtimes/*/*.sh rig/*.sh rig/images/*/*.sh e2e/*/*.sh helm/*.sh helm/fireworks/*.sh

test-quick: build
	@scripts/install.sh check
	npm test --silent
	pytest --quiet
	@# The race detector needs cgo. Our Go toolchain is made without it, and so names no C compiler.
	CGO_ENABLED=1 CC=gcc go test -trimpath -race $(QUICK_PACKAGES)

e2e-tools:
	@scripts/install.sh run
	@scripts/install.sh check
	@scripts/install.sh test-vms
	@scripts/install.sh bench

e2e-ready: build e2e-tools
	@scripts/action-zips.sh $(USUAL_HANDLERS)
	@$(AS_ROOT) scripts/test-images.sh
	@$(AS_ROOT) bin/fireworks image --all >/dev/null
	@go test -trimpath -c -o bin/e2e.test ./e2e

test-vms: e2e-ready
	export FIREWORKS_HYPERVISOR=qemu; $(RUN_E2E)

test-firecracker: e2e-ready
	@test -x "$(FIREWORKS_FIRECRACKER_BIN)" || { echo "Set FIREWORKS_FIRECRACKER_BIN to a Firecracker binary with its jailer beside it"; exit 1; }
	$(ON_FIRECRACKER); $(RUN_E2E)
ifndef E2E
	$(ON_FIRECRACKER); $(RUN_E2E) -address-bits=39 -test.run='BothExamplesAnswer|DoctorRuns|TestLimitsHold'
endif

# PACKAGES takes a pattern for REGISTRY-NAME, such as PACKAGES='npm-pg|pypi-.*sql'.
test-packages: e2e-ready
	@scripts/action-zips.sh $(PACKAGE_HANDLERS)
	export FIREWORKS_HYPERVISOR=qemu; $(RUN_E2E) -test.run='^TestPackages' -packages='$(or $(value PACKAGES),.)'

# It bootstraps other releases of Debian, and so needs the network.
test-hosts: build
	@scripts/install.sh run
	@scripts/install.sh test-ship
	@$(AS_ROOT) bin/fireworks image nodejs:20 python:3.10 >/dev/null
	@go test -trimpath -c -o bin/hosts.test ./e2e/hosts
	cd e2e/hosts && $(AS_ROOT) ../../bin/hosts.test -test.v $(E2E)

test-ship: build
	@scripts/install.sh run
	@scripts/install.sh test-ship
	@$(AS_ROOT) bin/fireworks image nodejs:20 >/dev/null
	@go test -trimpath -c -o bin/ship.test ./e2e/ship
	cd e2e/ship && $(AS_ROOT) ../../bin/ship.test -test.v $(E2E)

test-pools: e2e-ready
	@scripts/install.sh test-pools
	@scripts/action-zips.sh e2e/testdata/pools/npm/*.js e2e/testdata/pools/pypi/*.py
	cd e2e && $(AS_ROOT) FIREWORKS_HYPERVISOR=$(or $(FIREWORKS_HYPERVISOR),qemu) ../bin/e2e.test -test.v -test.run='^TestPools' -pools $(E2E)

# The launcher's tests, with the launcher on the guests' PyPy. `make test` runs only those that are about PyPy.
PYPY_TESTS ?= runtimes/python/tests
test-pypy: build
	@scripts/install.sh run
	@scripts/install.sh check
	@scripts/install.sh test-pypy
	@$(AS_ROOT) scripts/native-pypy.sh
	pytest --quiet $(PYPY_TESTS) --pypy="$(CURDIR)/bin/pypy/opt/runtime/bin/python"

test-memory: build
	go test -trimpath -count=1 -v -run ServersMemory ./invoker/standalone

test-footprint: e2e-ready
	cd e2e && $(AS_ROOT) FIREWORKS_HYPERVISOR=$(or $(FIREWORKS_HYPERVISOR),qemu) ../bin/e2e.test -test.v -test.run='^TestFootprint|^TestAPatchReaches' -footprint $(E2E)

soak: e2e-ready
ifneq ($(FIREWORKS_HYPERVISOR),firecracker)
	export FIREWORKS_HYPERVISOR=qemu; $(RUN_E2E) -test.run='^TestSoak' -soak.activations=20000
endif
ifneq ($(FIREWORKS_FIRECRACKER_BIN)$(filter firecracker,$(FIREWORKS_HYPERVISOR)),)
	export FIREWORKS_HYPERVISOR=firecracker $(if $(FIREWORKS_FIRECRACKER_BIN),FIREWORKS_FIRECRACKER_BIN="$(abspath $(FIREWORKS_FIRECRACKER_BIN))"); \
		$(RUN_E2E) -test.run='^TestSoak' -soak.activations=300
else
	@echo "SKIPPED: the soak on Firecracker, because FIREWORKS_FIRECRACKER_BIN names no binary"
endif

FUZZTIME ?= 30s
fuzz: build
	@set -e; for package in $(QUICK_PACKAGES); do \
		listed=$$(go test -trimpath -list '^Fuzz' $$package) || { echo "$$listed"; exit 1; }; \
		for name in $$(echo "$$listed" | grep '^Fuzz'); do \
			echo "$$package $$name"; \
			go test -trimpath -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done

container-ready: build
	@scripts/install.sh run
	@scripts/install.sh container
	@go build -trimpath -buildvcs=false -ldflags '-s -w' -o bin/fireworks-deviceplugin ./helm/deviceplugin
	@go build -trimpath -buildvcs=false -o bin/getfirecracker ./helm/getfirecracker

# scripts/container.sh lists the variables that this takes.
container: container-ready
	@$(AS_ROOT) scripts/container.sh

# With FIREWORKS_HYPERVISOR=firecracker and FIREWORKS_FIRECRACKER_BIN, the pod runs Firecracker instead of QEMU.
test-kube: container-ready
	@scripts/install.sh test-vms
	@scripts/install.sh test-kube
	@$(AS_ROOT) bin/fireworks image nodejs:20 >/dev/null
	@go test -trimpath -c -o bin/kube.test ./e2e/kube
	cd e2e/kube && $(AS_ROOT) ../../bin/kube.test -test.v $(E2E)

# BENCH takes flags for `fireworks bench`, such as BENCH='--quick --html report.html'.
bench: build
	@scripts/install.sh run
	@scripts/install.sh test-vms
	@scripts/install.sh bench
	@$(AS_ROOT) scripts/test-images.sh java orders
	@$(AS_ROOT) bin/fireworks bench --tools .tools $(BENCH)

bench-network: e2e-ready
	cd e2e && $(AS_ROOT) FIREWORKS_HYPERVISOR=$(or $(FIREWORKS_HYPERVISOR),qemu) ../bin/e2e.test -test.v -test.run='^TestFetching' -fetch-rounds=3 $(E2E)

clean:
	rm -rf bin dist runtimes/built/agent runtimes/built/bridge benchmarks/systems/built/bareinit
