name: Checks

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
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      # hack/tools fetches the other programs with the runner's conda.
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends prometheus
      - run: hack/test

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - run: cargo package --locked
      - run: hack/image landfall
      - run: podman run --rm --read-only localhost/landfall --version
