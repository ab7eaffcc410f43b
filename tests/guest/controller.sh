# shellcheck shell=bash
# The chart's controller in a pod, with the real Nova. A case's `host` script sources this after host.sh.
# shellcheck disable=SC2154  # host.sh sets netns.

# The OpenStack lab with the one server worker-1, which becomes the guest's machine. Call it once the network exists.
real_nova() {
    local kept=${LAB_HOME:-/var/tmp/nodemeta-openstack-lab} port
    tests/apt-install socat
    LAB_HOME=$kept tests/lab/openstack/install
    mkdir -p "$kept/pycache" "$WORK/nova"
    ln -s "$kept/packages" "$kept/pycache" "$WORK/nova"
    jq '.servers |= .[:1]' tests/lab/openstack/cloud.json >"$WORK/cloud.json"
    LAB_HOME=$WORK/nova LAB_CLOUD=$WORK/cloud.json LAB_PORT=15800 ip netns exec "$netns" tests/lab/openstack/up >/dev/null
    # shellcheck source=/dev/null
    . "$WORK/nova/run/env"
    # shellcheck disable=SC2034
    id=$LAB_SERVER1_ID
    nova_firmware

    # The lab listens on loopback, which the guest cannot reach.
    for port in 15800 15801; do
        serve socat "TCP-LISTEN:$port,bind=192.0.2.1,reuseaddr,fork" "TCP:127.0.0.1:$port"
    done
    ip netns exec "$netns" tests/guest/on-host "$KUBE_LAB" "$WORK/nova" <<<$'publish_nova\n'
    sed 's/127\.0\.0\.1/192.0.2.1/' "$LAB_CLOUD_CONF" >"$WORK/cloud.conf"
    serve socat -t 300 TCP-LISTEN:8082,bind=192.0.2.1,reuseaddr,fork "EXEC:tests/guest/on-host $KUBE_LAB $WORK/nova"
}

# chart_controller [HELM_OPTION]...: installs a controller that initialises Nodes. Its Secret is `cloud`.
chart_controller() {
    workload_controllers deployment-controller,replicaset-controller
    pod_images
    kubectl -n kube-system create secret generic cloud --from-file "$WORK/cloud.conf"
    PATH=$KUBE_TOOLS/bin:$PATH packaging/kubernetes/render --set agent.enabled=false,kubeApiServer="$KUBE_SERVER" \
        --set controller.enabled=true,controller.credentialsSecret=cloud,controller.initializeNode=true "$@" |
        kubectl apply -f -
}
