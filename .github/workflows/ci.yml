name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The compatibility check needs the released commit.
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup default 1.95 && rustup component add clippy rustfmt
      - name: Let the tests have a network of their own
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # These two jobs have never run. Until each has passed, its failure blocks nothing.
  macos:
    name: macOS (never run)
    runs-on: macos-latest
    continue-on-error: true
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup default 1.95
      - run: scripts/test

  windows:
    name: Windows (never run)
    runs-on: windows-latest
    continue-on-error: true
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: cargo check --workspace --locked
      # The tests on the real CLI need Unix.
      - run: cargo test --locked -p tether-core -p tether-ledger
      - run: cargo test --locked -p tether-claude --lib
