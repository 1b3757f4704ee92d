# shellcheck shell=bash
# Starts a one-node Kubernetes. The caller is process 1 of fresh namespaces, so its exit ends everything.

node_address=192.0.2.1
pki=$WORK/kubernetes/pki
export HOME=$WORK KUBECONFIG=$WORK/kubernetes/super-admin.conf

# eventually COMMAND...: retries it for three minutes.
eventually() {
    local deadline=$((SECONDS + 180))
    until "$@" >"$WORK/log/last-wait.log" 2>&1; do
        if [ $SECONDS -ge $deadline ]; then
            echo "timed out: $*" >&2
            cat "$WORK/log/last-wait.log" >&2
            return 1
        fi
        sleep 0.5
    done
}

step() {
    echo "[${SECONDS}s] $*"
}

# prints EXPECTED COMMAND...
prints() {
    local seen
    seen=$("${@:2}")
    [ "$seen" = "$1" ] || { echo "expected \"$1\" but got \"$seen\" from: ${*:2}" >&2 && false; }
}

daemon() {
    "$@" >"$WORK/log/$1.log" 2>&1 &
}

mount_cgroups() {
    local controller
    if [ "$(grep -c . /proc/self/cgroup)" = 1 ]; then
        # A version 2 cgroup hands its controllers down only once it holds no process itself.
        mount -t cgroup2 cgroup2 /sys/fs/cgroup
        mkdir /sys/fs/cgroup/init
        echo 1 >/sys/fs/cgroup/init/cgroup.procs
        sed 's/[a-z_]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
        return
    fi
    mount -t tmpfs tmpfs /sys/fs/cgroup
    while IFS=: read -r _ controller _; do
        case $controller in
        "") mount --mkdir -t cgroup2 cgroup2 /sys/fs/cgroup/unified ;;
        name=*) mount --mkdir -t cgroup -o "none,$controller" cgroup "/sys/fs/cgroup/${controller#name=}" ;;
        *) mount --mkdir -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller" ;;
        esac
    done </proc/self/cgroup
}

isolate_files() {
    local folder setting
    mkdir -p "$WORK"/{kubernetes,log/node,lib,cni}
    mount -t tmpfs tmpfs /run
    mount --bind "$WORK/lib" /var/lib
    mount --bind "$WORK/log/node" /var/log
    umount --recursive /sys
    mount -t sysfs -o ro sysfs /sys
    mount_cgroups
    # These sysctls have no namespace, and the kubelet would set them for the whole machine. It reads stand-ins.
    for folder in vm kernel fs; do mount --bind -o ro "/proc/sys/$folder" "/proc/sys/$folder"; done
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"/run/${setting//\//.}"
        mount --bind "/run/${setting//\//.}" "/proc/sys/${setting%=*}"
    done
    mount --make-rshared /
}

make_network() {
    hostname node
    ip link set lo up
    ip link add node0 type bridge
    ip address add $node_address/24 dev node0
    ip link set node0 up
    ip route add 10.96.0.0/16 dev node0 src $node_address
    echo 1 >/proc/sys/net/ipv4/ip_forward
    echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
    cat >cni/10.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
}

start_runtime() {
    local libraries image
    libraries=$(uname -m)-linux-gnu
    export LD_LIBRARY_PATH=$RUNTIME/usr/lib/$libraries XTABLES_LIBDIR=$RUNTIME/usr/lib/$libraries/xtables
    cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$RUNTIME/usr/lib/cni"
conf_dir = "$WORK/cni"
END
    daemon containerd --config containerd.toml
    eventually ctr version
    for image in ../images/*.tar; do ctr --namespace k8s.io images import "$image" >>log/import.log; done
}

start_control_plane() {
    cat >kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $node_address}
nodeRegistration: {name: node, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short | grep -o '^v[0-9.]*')
encryptionAlgorithm: ECDSA-P256
certificatesDir: $pki
networking: {serviceSubnet: 10.96.0.0/16}
END
    kubeadm init phase certs all --config kubeadm.yaml >log/kubeadm.log 2>&1
    kubeadm init phase kubeconfig all --config kubeadm.yaml --kubeconfig-dir kubernetes >>log/kubeadm.log 2>&1
    daemon etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
        --advertise-client-urls http://127.0.0.1:2379
    daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node_address \
        --service-cluster-ip-range 10.96.0.0/16 --authorization-mode Node,RBAC --client-ca-file "$pki/ca.crt" \
        --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
        --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$pki/sa.pub" \
        --service-account-signing-key-file "$pki/sa.key" --kubelet-preferred-address-types InternalIP \
        --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" --kubelet-client-key "$pki/apiserver-kubelet-client.key"
    eventually kubectl get --raw /readyz
    daemon kube-controller-manager --kubeconfig kubernetes/controller-manager.conf --use-service-account-credentials \
        --service-account-private-key-file "$pki/sa.key" --root-ca-file "$pki/ca.crt" --leader-elect=false \
        --secure-port 0 --flex-volume-plugin-dir "$WORK/volume-plugins"
    daemon kube-scheduler --kubeconfig kubernetes/scheduler.conf --leader-elect=false --secure-port 0
}

# Nothing here asks to lower an OOM score or raise a limit, which root may not do inside a container.
start_agents() {
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $pki/ca.crt}}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
resolvConf: ""
volumePluginDir: $WORK/volume-plugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
    cat >kube-proxy.yaml <<END
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: $KUBECONFIG}
mode: iptables
clusterCIDR: 10.244.0.0/24
oomScoreAdj: 0
conntrack: {maxPerCore: 0}
END
    daemon kubelet --config kubelet.yaml --kubeconfig kubernetes/kubelet.conf --node-ip $node_address
    daemon kube-proxy --config kube-proxy.yaml
}

start_node() {
    if [ $$ != 1 ]; then
        echo "this remounts /run and /var/lib; start it through scripts/test-cluster" >&2
        exit 1
    fi
    cd "$WORK" || exit
    isolate_files
    make_network
    start_runtime
    start_control_plane
    start_agents
    eventually kubectl wait --for=condition=Ready node/node --timeout=1s
    eventually kubectl get serviceaccount default
    kubectl create clusterrolebinding exec --clusterrole system:kubelet-api-admin --user kube-apiserver-kubelet-client >/dev/null
}
