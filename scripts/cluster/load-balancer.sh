# shellcheck shell=bash
# Stands in for a cloud: it gives each LoadBalancer Service an address of the node's network, which kube-proxy routes.

# A Service may ask for this address, and for no other.
reserved_address=192.0.2.250

assign_addresses() {
    local next=0 namespace name type has wants address
    local columns='{.metadata.namespace},{.metadata.name},{.spec.type},{.status.loadBalancer.ingress[0].ip},{.spec.loadBalancerIP}{"\n"}'
    while true; do
        while IFS=, read -r namespace name type has wants; do
            [ "$type" = LoadBalancer ] || continue
            if [ -z "$wants" ] && [ -z "$has" ]; then
                address=192.0.2.$((10 + next++ % 230))
            elif [ "$wants" = $reserved_address ] && [ "$has" != "$wants" ]; then
                address=$wants
            else
                continue
            fi
            kubectl -n "$namespace" patch service "$name" --subresource=status \
                -p "{\"status\": {\"loadBalancer\": {\"ingress\": [{\"ip\": \"$address\"}]}}}" || true
        done < <(kubectl get services --all-namespaces --watch -o "jsonpath=$columns")
    done
}
