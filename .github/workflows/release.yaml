# Drafts a release for a tag such as v0.2.0. CONTRIBUTING.md lists its files and settings.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    # Naming it turns on pipefail.
    shell: bash

env:
  IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}

jobs:
  chart:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
      - run: .github/package chart "${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with: {name: chart, path: dist, if-no-files-found: error}

  linux:
    needs: chart
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the image, and take the command from it
        run: |
          version=${GITHUB_REF_NAME#v}
          image=kmr:$version-$ARCH
          docker build --tag "$image" .
          # The image holds nothing else, so only a static binary can start.
          docker run --rm "$image" --version
          docker cp "$(docker create "$image"):/kmr" "$RUNNER_TEMP/kmr"
          .github/package command "$version" "linux-$ARCH" "$RUNNER_TEMP/kmr"
          docker save "$image" | gzip >"dist/kmr-$version-image-$ARCH.tar.gz"
      - name: Build the Python image that has DuckDB, and run a query in it with no network
        run: |
          version=${GITHUB_REF_NAME#v}
          image=kmr:$version-python-$ARCH
          docker build --tag "$image" - <python/Dockerfile
          docker run --rm --network none "$image" python3 -c 'import pyarrow.ipc'
          docker run --rm --interactive --network none --workdir /tmp --volume "$RUNNER_TEMP/kmr:/kmr:ro" "$image" \
            sh -ec 'printf "n\n20\n22\n" >in.csv; /kmr run -; grep -x 42 out/part-00000.csv' <<'JOB'
          apiVersion: kmr.dev/v1
          kind: MapReduceJob
          metadata: {name: sum}
          spec:
            input: {paths: [in.csv], format: Csv}
            reduce: {sql: "select sum(n::int) as n from input"}
            output: {path: out, format: Csv}
          JOB
          docker save "$image" | gzip >"dist/kmr-$version-python-image-$ARCH.tar.gz"
      - uses: actions/upload-artifact@v4
        with: {name: "linux-${{ matrix.arch }}", path: dist, if-no-files-found: error}

  macos:
    needs: chart
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: macos-15-intel}
          - {arch: arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the command
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --locked --release --bin kmr
          .github/package command "${GITHUB_REF_NAME#v}" "darwin-$ARCH" target/release/kmr
      - uses: actions/upload-artifact@v4
        with: {name: "darwin-${{ matrix.arch }}", path: dist, if-no-files-found: error}

  wheel:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the Python package
        run: |
          version=${GITHUB_REF_NAME#v}
          if ! grep -qxF "version = \"$version\"" python/pyproject.toml; then
            echo "python/pyproject.toml does not name version $version; change it, or the tag" >&2
            exit 1
          fi
          python3 -m pip wheel --no-deps --wheel-dir dist ./python
      - uses: actions/upload-artifact@v4
        with: {name: wheel, path: dist, if-no-files-found: error}

  publish:
    needs: [chart, linux, macos, wheel]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - name: Push each image for both architectures
        if: env.IMAGE_REPOSITORY != ''
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          version=${GITHUB_REF_NAME#v}
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE_REPOSITORY%%/*}" <<<"$REGISTRY_PASSWORD"
          for tag in "$version" "$version-python"; do
            image=$IMAGE_REPOSITORY:$tag
            for arch in amd64 arm64; do
              docker load --input "dist/kmr-$tag-image-$arch.tar.gz"
              docker tag "kmr:$tag-$arch" "$image-$arch"
              docker push "$image-$arch"
            done
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          done
      - name: Draft the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum kmr-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "kmr ${GITHUB_REF_NAME#v}" \
            --notes "CHANGELOG.md lists the changes and the upgrade steps." kmr-* SHA256SUMS
