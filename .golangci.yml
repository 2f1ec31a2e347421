version: "2"
run:
  build-tags: [e2e]
linters:
  default: standard
  enable: [depguard, errorlint, gocheckcompilerdirectives, gochecknoinits, misspell, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      rules:
        judging-does-no-io:
          files: ["**/internal/{checks,facts,finding,firewall,remedy,schedule,stuck,conf,release}/*.go", "!$test"]
          deny:
            - {pkg: os, desc: "judging reads only the snapshot"}
            - {pkg: net/http$, desc: "judging reads only the snapshot"}
            - {pkg: kdoctor/internal/host, desc: "judging reads only the snapshot"}
            - {pkg: kdoctor/internal/kube, desc: "judging reads only the snapshot"}
            - {pkg: kdoctor/internal/api, desc: "judging reads only the snapshot"}
            - {pkg: kdoctor/internal/gather, desc: "judging reads only the snapshot"}
            - {pkg: kdoctor/internal/rootfs, desc: "judging reads only the snapshot"}
            - {pkg: kdoctor/internal/probe, desc: "judging reads only the snapshot"}
        only-remediate-writes:
          files: ["**/internal/{host,kube,api,gather,checks}/*.go"]
          deny:
            - {pkg: kdoctor/internal/safefile, desc: "only remediate writes"}
            - {pkg: kdoctor/internal/remediate, desc: "only remediate writes"}
