//! What the controller's account may do, as the API server judges it.

use serde_json::Value;

use super::Release;
use crate::kube::cluster::cluster;

/// Makes a Node's request to `signer`, and returns the server's answer to the account's approval of it.
fn approve(release: &Release, signer: &str, usage: &str) -> Value {
    let script = r#"name=$1-${2#*/} path=/apis/certificates.k8s.io/v1/certificatesigningrequests
        request=$(openssl req -new -key admin.key -subj /O=system:nodes/CN=system:node:a \
            -addext subjectAltName=DNS:a | base64 -w0)
        jq -n --arg name "$name" --arg request "$request" --arg signer "$2" --arg usage "$3" '{
                apiVersion: "certificates.k8s.io/v1", kind: "CertificateSigningRequest", metadata: {$name},
                spec: {$request, signerName: $signer, usages: ["digital signature", $usage]}}' |
            kubectl create -o json -f - | jq '.status.conditions = [{type: "Approved", status: "True"}]' |
            kube_curl <(echo "$4") "$path/$name/approval" -X PUT -H 'Content-Type: application/json' -d @-"#;
    serde_json::from_str(&cluster().sh(script, &[release.name, signer, usage, &release.kubeconfig])).unwrap()
}

fn get(release: &Release, path: &str) -> Value {
    serde_json::from_str(&cluster().sh(r#"kube_curl <(echo "$1") "$2""#, &[&release.kubeconfig, path])).unwrap()
}

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const SERVING: &str = "kubernetes.io/kubelet-serving";

#[test]
fn with_the_value_it_can_approve_a_serving_certificate_and_never_a_clients() {
    let release = Release::of_controller("approver", &["--set", "controller.approveServingCerts=true"]);
    assert!(release.args().contains(&"--approve-serving-certs"));
    assert_eq!(get(&release, REQUESTS)["kind"], "CertificateSigningRequestList");
    assert_eq!(approve(&release, SERVING, "server auth")["status"]["conditions"][0]["type"], "Approved");
    for signer in ["kubernetes.io/kube-apiserver-client", "kubernetes.io/kube-apiserver-client-kubelet"] {
        let answer = approve(&release, signer, "client auth");
        assert!(answer["code"] == 403 && answer["message"].as_str().unwrap().contains(signer), "{answer}");
    }
}

#[test]
fn without_the_value_it_cannot_even_see_requests() {
    let release = Release::of_controller("no-approver", &["--set", "controller.lifecycle=delete"]);
    assert!(!release.args().contains(&"--approve-serving-certs"));
    assert_eq!(get(&release, REQUESTS)["code"], 403);
    assert_eq!(approve(&release, SERVING, "server auth")["code"], 403);
}

#[test]
fn it_can_read_each_cloud_controllers_lease_and_no_other() {
    let release = Release::of_controller("lease-reader", &[]);
    let is_forbidden = |name: &str| {
        get(&release, &format!("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{name}"))["code"] == 403
    };
    assert!(!is_forbidden("cloud-controller-manager") && is_forbidden("kube-scheduler"));
    for cloud in nodemeta::cloud::names() {
        assert!(!is_forbidden(&format!("cloud-controller-manager-{cloud}")), "{cloud}");
    }
}
