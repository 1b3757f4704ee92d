name: Release
on:
  push:
    tags: ["v*"]
permissions: {}
env:
  GH_TOKEN: ${{ github.token }}

jobs:
  test:
    uses: ./.github/workflows/ci.yml
    permissions: {contents: read}

  build:
    needs: test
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
          ln -s tidegate kubectl-tidegate
          tar -czf "tidegate-$version-linux-$ARCHITECTURE.tar.gz" tidegate kubectl-tidegate LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: tidegate-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    # The token of the workflow's identity is what signs.
    permissions: {contents: write, packages: write, id-token: write}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - uses: sigstore/cosign-installer@v3
      - uses: anchore/sbom-action/download-syft@v0
      - name: Name the release
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          {
            echo "VERSION=${GITHUB_REF_NAME#v}"
            echo "RELEASED=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
            echo "CHARTS=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          } >>"$GITHUB_ENV"
      - name: Publish and sign the images, and list what they hold
        run: |
          for variant in "" -waf; do
            docker buildx imagetools create --tag "$RELEASED$variant" "$RELEASED-amd64$variant" "$RELEASED-arm64$variant"
            digest=$(docker buildx imagetools inspect "$RELEASED$variant" --format '{{json .Manifest}}' | jq -r .digest)
            cosign sign --yes --recursive "${RELEASED%:*}@$digest"
            for architecture in amd64 arm64; do
              syft scan "registry:$RELEASED$variant" --platform "linux/$architecture" \
                -o "spdx-json=dist/image-$architecture$variant.spdx.json"
            done
          done
          syft scan file:Cargo.lock -o spdx-json=dist/crates.spdx.json
      - name: Publish and sign the chart
        run: |
          helm=$(scripts/fetch-tools)/helm
          IMAGE=$RELEASED scripts/render-manifests
          "$helm" package manifests/chart --version "$VERSION" --app-version "$VERSION" -d dist
          "$helm" registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          "$helm" push "dist/tidegate-$VERSION.tgz" "oci://$CHARTS" 2>&1 | tee pushed
          cosign sign --yes "$CHARTS/tidegate@$(sed -n 's/^Digest: //p' pushed)"
      - name: Publish and sign the manifests and binaries
        run: |
          cp manifests/install.yaml crd/*.yaml dist/
          (cd dist && sha256sum -- * >../SHA256SUMS)
          cosign sign-blob --yes --bundle SHA256SUMS.sigstore.json SHA256SUMS
          marks=()
          [[ $VERSION != *-* ]] || marks=(--prerelease --latest=false)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes "${marks[@]}" dist/* SHA256SUMS*
