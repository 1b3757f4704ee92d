# shellcheck shell=bash
# Installs tidegate from its manifests, with Gateway API.

install_gateway_crds() {
    kubectl apply --server-side -f "$GATEWAY_CRDS"
} >>log/apply.log

# install_version TAG
install_version() {
    kubectl apply -f "$PROJECT/crd"
    eventually kubectl wait --for=condition=Established crd --all
    kubectl kustomize "$PROJECT/manifests/overlays/gateway-api" | sed "s|image: .*|image: localhost/tidegate:$1|" |
        kubectl apply --warnings-as-errors -f -
} >>log/apply.log
