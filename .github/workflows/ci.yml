name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal --component rustfmt,clippy && rustup default 1.95
      - name: Allow the user namespaces that tests run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/tidegate
            ~/.cargo/registry
            target
          key: ${{ hashFiles('Cargo.lock', 'scripts/fetch-tools') }}
      - run: .ci/run

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: make audit
