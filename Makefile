VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PREFIX ?= /usr/local
BUILD = CGO_ENABLED=0 go build -trimpath -tags grpcnotrace -ldflags '-s -w -buildid= -X kdoctor/cmd/internal/cli.version=$(VERSION)'

.PHONY: build
build:
	$(BUILD) -o bin/kdoctor ./cmd/kdoctor
