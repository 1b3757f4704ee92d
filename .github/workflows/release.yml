name: Release
on:
  push:
    tags: ["v*"]
permissions: {}
env:
  GH_TOKEN: ${{ github.token }}

jobs:
  build:
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read, packages: write}
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
      - name: Build and push the image
        run: |
          version=${GITHUB_REF_NAME#v}
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$version-$ARCHITECTURE
          docker build --tag "$image" .
          # The tag must be the crate's version.
          docker run --rm "$image" --version | grep -Fx "tidegate $version"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$image"
          docker build --target waf --tag "$image-waf" .
          docker run --rm "$image-waf" --version
          docker push "$image-waf"
          docker cp "$(docker create "$image"):/usr/local/bin/tidegate" .
          tar -czf "tidegate-$version-linux-$ARCHITECTURE.tar.gz" tidegate LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: tidegate-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - name: Publish the image, manifests, chart and binaries
        run: |
          version=${GITHUB_REF_NAME#v}
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          docker buildx imagetools create --tag "$image-waf" "$image-amd64-waf" "$image-arm64-waf"
          IMAGE=$image scripts/render-manifests
          cp manifests/install.yaml crd/*.yaml dist/
          "$(scripts/fetch-tools)/helm" package manifests/chart --version "$version" --app-version "$version" -d dist
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/* SHA256SUMS
