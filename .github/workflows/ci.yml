name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the base branch is needed to compare with
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - run: make setup TORCH=cpu
      - name: Compare with the base branch
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: make --silent summary >> "$GITHUB_STEP_SUMMARY"
      - name: Check that the reports are current
        if: ${{ !cancelled() }}
        run: make check
      # Thimble's own development
      - name: Lint, types and tests
        if: ${{ !cancelled() }}
        run: make test
