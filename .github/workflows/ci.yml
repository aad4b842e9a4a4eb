name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is the default. scripts/suites/pythons uses the others.
          python-version: |
            3.10
            3.14t
            3.11
      - uses: actions/cache@v4
        with:
          path: ~/.cache/bytemill/vocabularies
          key: vocabularies-${{ hashFiles('scripts/data/make_vocabularies.py') }}
      - run: bash .ci/run

  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: scripts/suites/package sdist wheel
      - run: pipx run "build==1.6.*" --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz

  wheels:
    strategy:
      fail-fast: false
      matrix:
        # Each Linux runner builds both manylinux and musllinux wheels.
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx run "cibuildwheel==4.4.*"
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
