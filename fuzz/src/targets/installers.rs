//! systemd's units and environment files, each installer's options, and the kubelet's config.
//! An input is a tree of files, in the form of `tests/samples/installers`.

use std::fs;
use std::path::{Component, Path};

use nodemeta::kubelet::selection::Selection;
use nodemeta::kubelet::setup::Paths;
use nodemeta::kubelet::{INSTALLERS, Installer, KubeletFlags, hook};
use testkit::Root;

use super::{ALIAS_BOMB, Target, samples, tagged};
use crate::node;

pub const TARGET: Target = Target { name: "installers", seeds, run };

const OUR_FLAGS: &str = "NODEMETA_KUBELET_LABELS=team=b,zone=z\nNODEMETA_KUBELET_NODE_IP=198.51.100.1\n\
    NODEMETA_KUBELET_PROVIDER_ID=a://b\n";
const THROUGH_A_SHELL: &str = "==> /etc/systemd/system/kubelet.service <==\n[Service]\nWorkingDirectory=%S\n\
    Environment=\"A=--v=2 ${B}\" B=--config-dir=k\nExecStart=/bin/sh -c 'exec kubelet $A ${A} $B --kubeconfig k'\n\
    ==> /var/lib/k/a/b.conf <==\nproviderID: a://b\n";

/// The first byte picks the installer.
fn seeds() -> Vec<Vec<u8>> {
    let bomb = format!(
        "==> /etc/systemd/system/k3s.service <==\n[Service]\nExecStart=k3s server\n==> /etc/rancher/k3s/config.yaml <==\n{ALIAS_BOMB}"
    );
    let with_tag = |tree: &Vec<u8>| {
        let root = lay_out(tree);
        let installed = Installer::installed(&nodemeta::host::Root::new(root.path()));
        tagged(INSTALLERS.iter().position(|installer| installed.contains(&installer)).unwrap(), [tree])
    };
    [samples("installers", ".txt"), vec![THROUGH_A_SHELL.into(), bomb.into()]]
        .concat()
        .iter()
        .flat_map(with_tag)
        .collect()
}

fn lay_out(tree: &[u8]) -> Root {
    let root = Root::empty();
    for (path, content) in String::from_utf8_lossy(tree).split("==> /").filter_map(|file| file.split_once(" <==\n")) {
        let steps = Vec::from_iter(Path::new(path).components());
        if (1..10).contains(&steps.len()) && steps.iter().all(|step| matches!(step, Component::Normal(_))) {
            let path = root.path().join(path);
            // The input may give a name that no file can have.
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, content)).ok();
        }
    }
    root
}

fn run(input: &[u8]) {
    let Some((tag, tree)) = input.split_first() else { return };
    let (installer, root) = (&INSTALLERS[usize::from(*tag) % INSTALLERS.len()], lay_out(tree));
    let Some(context) = node::context(root.path(), &["offline=true"]) else { return };
    hook::drop_ins(&context.host.root, installer, &Paths::new("/usr/bin/nodemeta".as_ref(), None).unwrap());
    let Ok(kubelet) = installer.kubelet(&context.host.root, None) else { return };
    let given = Selection::new(&context, &kubelet, KubeletFlags::from_env_file(OUR_FLAGS)).given;
    assert!(given.labels.keys().all(|key| !kubelet.labels.contains(key)), "the operator's label is overridden");
    kubelet.command_with(&given);
}
