# shellcheck shell=bash
# What a case's `host` script may call. It runs at the top of the repository. See README.md.
set -euo pipefail

WORK=$(mktemp -d)
OVERLAY=$WORK/overlay
netns=nodemeta-guest-$$
# server1 of tests/samples/openstack.
server=tests/samples/openstack/server1 id=194abf67-95f4-4057-9383-d865b19bb624 mac=fa:16:3e:00:01:01
machine=() servers=()

finish() {
    ((${#servers[@]} == 0)) || kill "${servers[@]}" || true
    LAB_HOME=$WORK/nova tests/lab/openstack/down
    tests/lab/kubernetes/down "$WORK/kube"
    tests/lab/kubeadm/down "$WORK/kubeadm"
    [[ ! -e /run/netns/$netns ]] || ip netns delete "$netns"
    rm -rf "$WORK"
}
trap finish EXIT

# put MODE PATH: makes standard input a file of the guest.
put() { install -D -m "$1" /dev/stdin "$OVERLAY$2"; }

# unpack_tarball PREFIX
unpack_tarball() {
    mkdir -p "$OVERLAY$1"
    tar -xf "$PACKAGES"/*-amd64.tar.gz -C "$OVERLAY$1" --strip-components=1
}

# released_package COMMIT: puts that release's .deb in the guest. It is built once.
released_package() {
    local folder=$GUEST_CACHE/release-$1
    if ! compgen -G "$folder/*_amd64.deb" >/dev/null; then
        git clone --quiet --shared --no-checkout . "$WORK/release"
        git -C "$WORK/release" checkout --quiet --detach "$1"
        env -u CARGO_TARGET_DIR "$WORK/release/packaging/build" --out "$folder" deb
    fi
    cp "$folder"/*_amd64.deb "$OVERLAY/lab/released.deb"
}

enable_unit() {
    mkdir -p "$OVERLAY/etc/systemd/system/multi-user.target.wants"
    ln -s "/lib/systemd/system/$1" "$OVERLAY/etc/systemd/system/multi-user.target.wants"
}

serve() {
    ip netns exec "$netns" "$@" &
    servers+=($!)
}

# The namespace has no uplink, so these addresses reach nothing but this case's own servers.
network() {
    ip netns add "$netns"
    ip -n "$netns" link set lo up
    ip -n "$netns" tuntap add tap0 mode tap
    ip -n "$netns" address add 192.0.2.1/24 dev tap0
    ip -n "$netns" address add 169.254.169.254/32 dev lo
    ip -n "$netns" link set tap0 up
    serve dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file= --port=0 --interface=tap0 --leasefile-ro \
        --no-ping --dhcp-range=192.0.2.0,static --dhcp-host=$mac,192.0.2.10
}

put 644 /lab/guest.sh <tests/guest/guest.sh

nova_firmware() {
    machine+=(--uuid "$id" --smbios "type=1,manufacturer=OpenStack Foundation,product=OpenStack Nova,serial=$id")
}

nova_cdrom() {
    gunzip <"$server/config-drive.iso.gz" >"$WORK/drive.iso"
    machine+=(--cdrom "$WORK/drive.iso")
}

# metadata_service up|silent
metadata_service() { serve python3 tests/guest/metadata.py "$server/metadata" "$1"; }

# An API server, and the kubeconfig of the Node worker-1.
cluster() {
    tests/lab/kubernetes/up --netns "$netns" --address 192.0.2.1 "$WORK/kube"
    # shellcheck source=/dev/null
    . "$WORK/kube/env"
    node_kubeconfig worker-1 | put 600 /etc/kubernetes/kubelet.conf
    admin_access
}

# In place of all the above: the machine, network and cluster of tests/lab/kubeadm.
kubeadm_cluster() {
    tests/lab/kubeadm/up "$netns" "$WORK/kubeadm"
    # shellcheck source=/dev/null
    . "$WORK/kubeadm/env"
    machine=("${KUBEADM_BOOT[@]}") mac=02:00:00:00:00:10
    admin_access
}

# A credential and a view of the Nodes, for the guest's checks.
admin_access() {
    echo worker-1 | put 644 /etc/hostname
    put 644 /lab/ca.crt <"$KUBE_LAB/ca.crt"
    awk '$1 ~ /^client-/ { print $2 }' "$KUBECONFIG" | base64 -d | put 600 /lab/admin.pem
    serve python3 tests/guest/nodes.py "$KUBE_LAB" "$OVERLAY/lab/admin.pem"
}

# workload_controllers NAME,...: the scheduler, and those of kube-controller-manager's controllers.
workload_controllers() {
    local control_plane=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port=0)
    serve "$KUBE_TOOLS/bin/kube-scheduler" "${control_plane[@]}" &>/dev/null
    serve "$KUBE_TOOLS/bin/kube-controller-manager" "${control_plane[@]}" --root-ca-file "$KUBE_LAB/ca.crt" \
        --controllers "$1,root-ca-certificate-publisher-controller" &>/dev/null
}

# Our image and a sandbox image, for `import_images`, since the guest can pull none.
pod_images() {
    local sandbox buildah=(buildah --root "$WORK/store" --runroot "$WORK/run" --storage-driver vfs)
    echo 'int pause(void); int main(void) { return pause(); }' | gcc -static -x c -o "$WORK/pause" -
    sandbox=$("${buildah[@]}" from scratch)
    "${buildah[@]}" copy --quiet "$sandbox" "$WORK/pause" /pause
    "${buildah[@]}" config --cmd /pause "$sandbox"
    "${buildah[@]}" commit --quiet "$sandbox" "oci-archive:$OVERLAY/lab/pause.tar:localhost/pause:1"
    cp "$PACKAGES"/*-amd64.oci.tar "$OVERLAY/lab/nodemeta.tar"
    put 644 /etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
END
}

# boot [OPTION]...: runs the case's `guest` script. The options are those of tests/lab/vm/boot.
boot() {
    tests/lab/vm/boot --netns "$netns" --mac $mac --overlay "$OVERLAY" --out "$LOGS" \
        "${machine[@]}" "$@" "$GUEST_CACHE" "tests/guest/cases/$CASE/guest"
}
