name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - name: Prepare the machine for the test cluster
        run: |
          sudo modprobe --all br_netfilter overlay veth
          # Two builds and the cluster's tools need more disk than a runner has free.
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      # .ci/run needs root on Debian. The test cluster also needs the machine's cgroups, and a folder that is no overlay.
      - name: Run every check
        run: |
          docker run --rm --init --privileged --cgroupns host \
            --volume /var/tmp \
            --volume "$RUNNER_TEMP/bin/micromamba:/usr/local/bin/micromamba:ro" \
            --volume "$PWD:/checkout:ro" \
            rust:1.95-bookworm bash -ec 'cp -r /checkout /var/tmp/kmr; /var/tmp/kmr/.ci/run'
