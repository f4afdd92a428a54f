name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Install PyTorch without CUDA
        if: runner.os == 'Linux'
        run: python -m pip install --no-deps --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch
      - name: Install the OpenMP runtime that XGBoost needs
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m pip install --constraint constraints.txt --editable ".[bayes,neural,plot,cluster,postgres,dev]"
      - name: Lint
        if: runner.os == 'Linux' && matrix.python == '3.11'
        run: |
          ruff format --check .
          ruff check .
          mypy
          lint-imports
      - run: python -m pytest --numprocesses auto --dist loadfile
