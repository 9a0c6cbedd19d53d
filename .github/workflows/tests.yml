name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  # The scripts install Debian's packages, as root.
  debian:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run
      - if: github.event_name == 'schedule'
        run: bash .ci/slow

  # The C++ tests on the real systems, which .ci/cross only emulates.
  native:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04-arm, preset: native }
          - { runner: windows-2025, preset: windows }
          - { runner: windows-11-arm, preset: windows }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install onnxruntime py-rattler ninja
      - run: cmake --preset ${{ matrix.preset }} -DHEXBRIDGE_TESTS=ON
      - run: cmake --build build
      - run: ctest --test-dir build --output-on-failure --exclude-regex opencl
