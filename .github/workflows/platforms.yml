name: Same bytes on every platform

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  same-bytes:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash  # also on Windows, where it stops at the first command that fails
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Compare the demo's digest with the stored one
        run: |
          python -m pip install .
          build-c demo --out demo
          build-c verify demo --against tests/stored/release-0.1.0/manifests/demo.json
      - name: Rebuild, score and open what earlier releases stored
        run: |
          python -m pip install '.[test]'
          python -m pytest -n auto tests/test_stored_release.py
