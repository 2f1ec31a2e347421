VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PREFIX ?= /usr/local
OUT ?= bin/kdoctor
SCENARIOS = go test -tags e2e -count=1 ./scripts/e2e

.PHONY: build install test fuzz lint e2e e2e-full manual dist image bench e2e-vm

build:
	CGO_ENABLED=0 go build -trimpath -buildvcs=false -tags grpcnotrace \
		-ldflags '-s -w -buildid= -X kdoctor/cmd/internal/cli.version=$(VERSION)' -o $(OUT) ./cmd/kdoctor

# Manual pages and shell completions, laid out as below /usr.
manual:
	SOURCE_DATE_EPOCH=$$(git log -1 --format=%ct 2>/dev/null || echo 0) go run ./cmd/internal/manpages bin/share

install: build manual
	install -D $(OUT) $(DESTDIR)$(PREFIX)/bin/kdoctor
	ln -sf kdoctor $(DESTDIR)$(PREFIX)/bin/kubectl-doctor
	cd bin && find share -type f -exec install -D -m 644 {} $(abspath $(DESTDIR)$(PREFIX))/{} \;

dist: manual
	scripts/dist $(VERSION)

image: build
	scripts/image localhost/kdoctor:$(subst +,-,$(VERSION)) $(OUT) bin/kdoctor-image.tar

test:
	go test $(TESTFLAGS) ./...

fuzz:
	scripts/fuzz $(FUZZTIME)

lint:
	test -z "$$(gofmt -l . | tee /dev/stderr)"
	go vet -tags e2e ./...
	golangci-lint run
	shellcheck -x .ci/run scripts/dist scripts/image scripts/bench scripts/fuzz scripts/vm/* scripts/lab/lab scripts/lab/boot-node scripts/lab/enter-cgroups scripts/lab/rootfs/lab/*-state scripts/e2e/helpers.sh

# These need root. See scripts/lab/README.md.
e2e: image
	scripts/lab/lab up w1
	$(SCENARIOS) -timeout 25m -only quick; status=$$?; scripts/lab/lab down; exit $$status

e2e-full: image dist
	scripts/lab/lab up w1
	$(SCENARIOS) -timeout 2h -cases 2000
	for release in 1.29.4 1.24.3; do \
		export LAB_K8S=$$release; scripts/lab/lab up w1 && $(SCENARIOS) -timeout 1h -run TestScenarios -only core || exit; \
	done
	export LAB_CONTAINERD=2.4.2; scripts/lab/lab up w1 && $(SCENARIOS) -timeout 1h -run TestScenarios -only runtime
	scripts/lab/lab down

e2e-vm: build
	scripts/vm/run reboots
	scripts/vm/run cgroups

bench: build
	go test -run XXX -bench . ./internal/checks
	scripts/bench
