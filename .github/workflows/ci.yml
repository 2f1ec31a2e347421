name: ci
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: lint
          create-args: -c conda-forge golangci-lint=2.12.2
      - run: make lint
        shell: bash -el {0}
      - run: make test TESTFLAGS=-race
      - run: make dist
