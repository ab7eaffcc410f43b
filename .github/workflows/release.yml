# Builds and checks the packages on each architecture. For a tag, it puts them in a draft release,
# and pushes the image and the chart to the registry that the variable REGISTRY names, if it is set.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          # `cargo install --git` cannot fetch from a shallow clone.
          fetch-depth: 0
          persist-credentials: false
      - name: Install the tools
        run: |
          sudo tests/apt-install binutils buildah ca-certificates fish jq lintian rpm zsh
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install --profile minimal "$rust"
          rustup default "$rust"
      - name: Check that the tag is the crate's version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid --locked | sed 's/.*[#@]//')"
      - run: cargo test --locked --workspace
      - run: packaging/build
      - name: Let rpm have a user namespace for its scratch root
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: packaging/test
      - name: List the linked crates
        run: |
          version=$(cargo pkgid --locked | sed 's/.*[#@]//')
          packaging/sbom "$(rustc --print host-tuple)" >"dist/nodemeta-$version-linux-${{ matrix.arch }}.cdx.json"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist/nodemeta*
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum nodemeta* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes nodemeta* SHA256SUMS

  registry:
    if: github.ref_type == 'tag' && vars.REGISTRY != ''
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
          path: dist
      - name: Push the image and the chart
        env:
          REGISTRY: ${{ vars.REGISTRY }}
          REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
          # The job's own token is sent to GitHub's registry and to no other.
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || (startsWith(vars.REGISTRY, 'ghcr.io/') && github.token) || '' }}
        run: packaging/publish "$REGISTRY" dist
