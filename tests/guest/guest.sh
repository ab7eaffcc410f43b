# shellcheck shell=bash
# What a case's `guest` script may call. A failed check does not end the script, since a boot is dear.
set -uo pipefail

# server1 of tests/samples/openstack.
export PROVIDER_ID=openstack:///194abf67-95f4-4057-9383-d865b19bb624
export NODE=worker-1
failures=0
[[ ! -e /lab/failures ]] || failures=$(</lab/failures)
trap 'exit $(($? || failures))' EXIT

# check WHAT COMMAND...
check() {
    local what=$1 output
    shift
    if output=$("$@" 2>&1); then
        echo "ok    [${SECONDS}s] $what"
    else
        printf 'FAIL  [%ss] %s\n%s\n' "$SECONDS" "$what" "$output"
        failures=$((failures + 1))
    fi
}

# eventually COMMAND...: repeats it until it succeeds, for three minutes at most.
eventually() {
    local deadline=$((SECONDS + 180))
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || { "$@"; return; }
        sleep 2
    done
}

# prints TEXT COMMAND...: it succeeds, and its whole output is TEXT.
prints() {
    local expected=$1 output
    shift
    output=$("$@" 2>&1) && [[ $output == "$expected" ]] && return
    printf 'expected: %s\n     got: %s\n' "$expected" "$output"
    return 1
}

# mentions PATTERN COMMAND...: its output has a match, whatever its status.
mentions() {
    local pattern=$1 output
    shift
    output=$("$@" 2>&1)
    grep -E -- "$pattern" <<<"$output" && return
    printf 'expected %s in:\n%s\n' "$pattern" "$output"
    return 1
}

not() { ! "$@"; }

# property UNIT NAME
property() { systemctl show --value --property "$2" "$1"; }

# metadata up|silent|resized
metadata() { curl -fsS -X PUT "http://192.0.2.1:8080/$1"; }

# cluster_request PATH [CURL_OPTION]...: as the cluster's admin.
cluster_request() { curl -fsS --cacert /lab/ca.crt --cert /lab/admin.pem "https://192.0.2.1:16443/api/v1/$1" "${@:2}"; }

# node_request [CURL_OPTION]...
node_request() { cluster_request "nodes/$NODE" "$@"; }

# ask_host node|created FILTER: see nodes.py.
ask_host() {
    local status answer
    {
        printf '%s\0' "$1" "$NODE" "$2" >&3
        read -r status <&3
        mapfile -t answer <&3
    } 3<>/dev/tcp/192.0.2.1/8081 || return
    printf '%s\n' "${answer[@]}"
    return "${status:-1}"
}

# node FILTER: jq on the Node as it is now.
node() { ask_host node "$1"; }

# created FILTER: jq on the Node as the kubelet created it, from the API server's audit log.
created() { ask_host created "$1"; }

# on_host STEP [ARGUMENT]...: see on-host. It needs `real_nova`.
on_host() {
    local status answer
    {
        printf '%s\n' "$@" '' >&3
        read -r status <&3
        mapfile -t answer <&3
    } 3<>/dev/tcp/192.0.2.1/8082 || return
    printf '%s\n' "${answer[@]}"
    return "${status:-1}"
}

# Those of the host's `pod_images`.
import_images() {
    local image
    for image in pause nodemeta; do
        check "containerd imports the image $image" ctr --namespace k8s.io images import "/lab/$image.tar"
    done
}

# A filter for `node` or `created`: the provider ID, the InternalIP, and our labels' values in the order of their keys.
export IDENTITY='[.spec.providerID, (.status.addresses[]? | select(.type == "InternalIP").address),
    (.metadata.labels | to_entries | sort_by(.key)[] | select(.key | test("^(nodemeta|topology|node\\.)")).value)] | join(" ")'

# The arguments of the kubelet that runs.
kubelet_arguments() { xargs -0 <"/proc/$(property kubelet MainPID)/cmdline"; }

# With `boot --on-reboot continue`, the script starts again, and then `has_rebooted` is true.
has_rebooted() { [[ -e /lab/failures ]]; }
reboot_guest() {
    echo "$failures" >/lab/failures
    systemctl reboot --force
    sleep infinity
}

# Deletes the Node, so that the kubelet must create it again.
register_anew() {
    systemctl stop kubelet && node_request -X DELETE -o /dev/null && systemctl start kubelet &&
        eventually prints "$NODE" created .metadata.name
}
