# A tag such as v1.2.3 publishes the image, the chart and the binaries under the repository's own name.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/checks.yaml

  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - name: Check that the tag is the crate's version
        run: test "v$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[0].version')" = "$GITHUB_REF_NAME"
      - run: sudo apt-get update && sudo apt-get install --yes buildah
      - name: Build the image and the binary
        run: |
          mkdir dist
          hack/image --archive "dist/image-$ARCH.tar"
          install --strip "target/$(rustc --print host-tuple)/release/landfall" landfall
          ln -s landfall kubectl-landfall
          tar -czf "dist/landfall-$GITHUB_REF_NAME-linux-$ARCH.tar.gz" landfall kubectl-landfall LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist

  publish:
    needs: [checks, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Push the image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          buildah manifest create release
          for archive in dist/image-*.tar; do buildah manifest add release "docker-archive:$archive"; done
          buildah manifest push --all release "docker://$image"
      - name: Push the chart, with that image as its default
        run: |
          IMAGE=ghcr.io/${GITHUB_REPOSITORY,,} yq --inplace '.image.repository = strenv(IMAGE)' charts/landfall/values.yaml
          helm package charts/landfall --destination dist
          helm registry login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          helm push dist/landfall-*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Publish the release
        run: |
          (cd dist && sha256sum -- *.tar.gz *.tgz >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*.tar.gz dist/*.tgz dist/SHA256SUMS
