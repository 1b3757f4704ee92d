# shellcheck shell=bash
# Container images from tar, gzip and sha256sum alone. The same files always give the same archive.

pack() {
    tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --format=gnu -C "$1" -c .
}

# store_blob LAYOUT MEDIA_TYPE: stores standard input, and prints the fields of its descriptor.
store_blob() {
    local digest size
    cat >"$1/blob"
    digest=$(sha256sum <"$1/blob" | cut -c1-64)
    size=$(wc -c <"$1/blob")
    mv "$1/blob" "$1/blobs/sha256/$digest"
    printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' "$2" "$digest" "$size"
}

blob_path() {
    sed -E 's|.*sha256:([0-9a-f]+).*|blobs/sha256/\1|' <<<"$1"
}

# write_image ARCHIVE NAME:TAG ROOT CONFIG_JSON: a one-layer image for this machine's architecture.
write_image() {
    local archive=$1 name=$2 root=$3 architecture layout unpacked layer config manifest
    architecture=$(uname -m | sed -e s/x86_64/amd64/ -e s/aarch64/arm64/)
    layout=$(mktemp -d)
    mkdir -p "$layout/blobs/sha256" "$(dirname "$archive")"
    chmod -R a+rX "$root"

    unpacked=$(pack "$root" | sha256sum | cut -c1-64)
    layer=$(pack "$root" | gzip -n | store_blob "$layout" layer.v1.tar+gzip)
    config=$(printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
        "$architecture" "$4" "$unpacked" | store_blob "$layout" config.v1+json)
    manifest=$(printf '{"schemaVersion":2,"mediaType":"%s","config":{%s},"layers":[{%s}]}' \
        application/vnd.oci.image.manifest.v1+json "$config" "$layer" | store_blob "$layout" manifest.v1+json)

    echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
    printf '{"schemaVersion":2,"manifests":[{%s,"annotations":{"%s":"%s","%s":"%s"}}]}' "$manifest" \
        io.containerd.image.name "$name" org.opencontainers.image.ref.name "${name##*:}" >"$layout/index.json"
    # `docker load` reads this in place of the index.
    printf '[{"Config":"%s","RepoTags":["%s"],"Layers":["%s"]}]' \
        "$(blob_path "$config")" "$name" "$(blob_path "$layer")" >"$layout/manifest.json"
    pack "$layout" >"$archive"
    rm -r "$layout"
}
