//! `packaging/publish`, against a real registry with TLS and a password, on the test's own loopback.

use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};
use testkit::{Root, Running, repo, run_tool};

use super::with_helm;
use crate::kube::cluster::cluster;

const REGISTRY: &str = "127.0.0.1:15000";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const PASSWORD: &str = "a pass'word";

/// An archive as `packaging/build image` makes it, with a line of text for a program.
fn stand_in_image(root: &Root, arch: &str) {
    root.write("context/usr/bin/nodemeta", arch);
    let buildah = || {
        let mut command = Command::new("buildah");
        command.args(["--root", &root.arg("store"), "--runroot", &root.arg("run"), "--storage-driver=vfs"]);
        command
    };
    let options = ["build", "--pull-never", "--isolation=chroot", "--build-arg=FILES=prebuilt", "--tag=nodemeta"];
    let mut build = buildah();
    build.args(options).arg(format!("--platform=linux/{arch}")).arg("--file").arg(repo("packaging/Containerfile"));
    run_tool(build.arg(root.join("context")));
    let target = format!("oci-archive:{}:docker.io/library/nodemeta:{VERSION}", root.arg(&archive(arch)));
    run_tool(buildah().args(["push", "nodemeta", &target]));
}

fn archive(arch: &str) -> String {
    format!("nodemeta-{VERSION}-linux-{arch}.oci.tar")
}

fn registry(root: &Root) -> Running {
    let hash = "import crypt, sys; print(crypt.crypt(sys.argv[1], crypt.mksalt(crypt.METHOD_BLOWFISH, rounds=16)))";
    let hash = run_tool(Command::new("/usr/bin/python3").args(["-Wignore", "-c", hash, PASSWORD]));
    root.write("htpasswd", format!("publisher:{hash}"));
    let config = json!({
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": root.join("registry")}},
        "auth": {"htpasswd": {"realm": "test", "path": root.join("htpasswd")}},
        "http": {
            "addr": REGISTRY,
            "tls": {"certificate": cluster().path("server.crt"), "key": cluster().path("server.key")},
        },
    });
    root.write("registry.yml", config.to_string());
    let mut command = Command::new(format!("{}/bin/docker-registry", std::env::var("KUBE_TOOLS").unwrap()));
    command.arg("serve").arg(root.join("registry.yml"));
    let server = Running::start(command);
    server.wait_until("the registry", || TcpStream::connect(REGISTRY).is_ok());
    server
}

fn get(path: &str) -> Value {
    let mut curl = Command::new("curl");
    curl.args(["-fsS", "--noproxy", "*", "--user", &format!("publisher:{PASSWORD}"), "--header"]);
    curl.arg("Accept: application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json");
    curl.arg("--cacert").arg(cluster().path("ca.crt"));
    serde_json::from_str(&run_tool(curl.arg(format!("https://{REGISTRY}/v2/{path}")))).unwrap()
}

#[test]
fn the_published_chart_installs_and_names_one_image_for_both_architectures() {
    let root = Root::empty();
    let _registry = registry(&root);
    let client = |program: &str| {
        let mut command = with_helm(program);
        command.env("SSL_CERT_FILE", cluster().path("ca.crt")).env("HOME", root.join("home"));
        command
    };
    let publish = |password: &str| {
        let mut command = client(repo("packaging/publish").to_str().unwrap());
        command.env("REGISTRY_USER", "publisher").env("REGISTRY_PASSWORD", password);
        let output = command.arg(format!("{REGISTRY}/team")).arg(root.path()).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!said.contains(password), "{said}");
        if output.status.success() { Ok(said) } else { Err(said) }
    };

    stand_in_image(&root, "amd64");
    assert!(publish(PASSWORD).unwrap_err().contains(&archive("arm64")));
    std::fs::copy(root.join(&archive("amd64")), root.join(&archive("arm64"))).unwrap();
    assert!(publish(PASSWORD).unwrap_err().contains("not for amd64 and arm64"));
    root.remove(&archive("arm64"));
    stand_in_image(&root, "arm64");
    assert!(publish("a wrong one").unwrap_err().contains("REGISTRY_PASSWORD"));
    assert_eq!(get("_catalog")["repositories"], json!([]));

    publish(PASSWORD).unwrap();
    let index = get(&format!("team/nodemeta/manifests/{VERSION}"));
    let architectures = index["manifests"].as_array().unwrap().iter().map(|entry| {
        let image = get(&format!("team/nodemeta/manifests/{}", entry["digest"].as_str().unwrap()));
        let config = get(&format!("team/nodemeta/blobs/{}", image["config"]["digest"].as_str().unwrap()));
        assert_eq!(config["architecture"], entry["platform"]["architecture"]);
        config["architecture"].clone()
    });
    assert_eq!(Vec::from_iter(architectures), ["amd64", "arm64"]);

    let mut install = client("helm");
    install.args(["install", "pulled", &format!("oci://{REGISTRY}/team/charts/nodemeta"), "--version", VERSION]);
    install.args(["--username", "publisher", "--password", PASSWORD, "--kubeconfig"]);
    run_tool(install.arg(cluster().path("admin.kubeconfig")));
    let image = cluster().sh("kubectl get daemonset pulled-nodemeta -o jsonpath={..image}", &[]);
    assert_eq!(image, format!("{REGISTRY}/team/nodemeta:{VERSION}"));
}
