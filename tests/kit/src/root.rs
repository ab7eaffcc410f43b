use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A temporary folder that an unprivileged child may enter.
pub fn temp_dir() -> TempDir {
    let dir = TempDir::with_prefix("nodemeta-test-").unwrap();
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
    dir
}

/// A temporary stand-in for `/`. All paths are relative to it. Keep it alive while it is in use.
pub struct Root(TempDir);

impl Root {
    pub fn empty() -> Self {
        Self(temp_dir())
    }

    /// A copy of a folder under `tests/samples`.
    pub fn sample(name: &str) -> Self {
        Self::empty().copy(name, "")
    }

    /// The firmware of a Nova guest, and nothing else.
    pub fn openstack(id: &str) -> Self {
        Self::empty()
            .dmi("sys_vendor", "OpenStack Foundation")
            .dmi("product_name", "OpenStack Nova")
            .dmi("product_uuid", id)
    }

    /// The firmware of a CloudStack guest on KVM, and nothing else.
    pub fn cloudstack(id: &str) -> Self {
        Self::empty()
            .dmi("sys_vendor", "Apache Software Foundation")
            .dmi("product_name", "CloudStack KVM Hypervisor")
            .dmi("product_uuid", id)
    }

    /// Copies a file or folder under `tests/samples` to `path`.
    pub fn copy(self, sample: &str, path: &str) -> Self {
        copy_tree(&crate::sample(sample), &self.join(path));
        self
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(path, content);
        self
    }

    pub fn dmi(self, key: &str, value: &str) -> Self {
        self.file(&format!("sys/class/dmi/id/{key}"), format!("{value}\n"))
    }

    pub fn cloud_conf(self, text: &str) -> Self {
        self.file("etc/kubernetes/cloud.conf", text)
    }

    /// Attaches an image as udev shows a config drive: `dev/sr0`, and a link named after its label.
    pub fn drive(self, image: impl AsRef<[u8]>) -> Self {
        self.file("dev/sr0", image).link("dev/disk/by-label/config-2", "../../sr0")
    }

    pub fn link(self, path: &str, target: &str) -> Self {
        let link = self.join(path);
        make_parent(&link);
        symlink(target, link).unwrap();
        self
    }

    pub fn mode(self, path: &str, mode: u32) -> Self {
        fs::set_permissions(self.join(path), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    pub fn without(self, path: &str) -> Self {
        self.remove(path);
        self
    }

    /// Adds or replaces a file, also between runs.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let file = self.join(path);
        make_parent(&file);
        fs::write(file, content).unwrap();
    }

    pub fn remove(&self, path: &str) {
        let path = self.join(path);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, path: &str) -> PathBuf {
        assert!(!path.starts_with('/'), "{path} must be relative");
        self.path().join(path)
    }

    /// The full path as text, to pass as a setting.
    pub fn arg(&self, path: &str) -> String {
        self.join(path).to_str().unwrap().to_owned()
    }
}

fn make_parent(path: &Path) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
}

fn copy_tree(from: &Path, to: &Path) {
    if from.is_dir() {
        for entry in fs::read_dir(from).unwrap() {
            let name = entry.unwrap().file_name();
            copy_tree(&from.join(&name), &to.join(&name));
        }
    } else {
        make_parent(to);
        fs::copy(from, to).unwrap_or_else(|error| panic!("{}: {error}", from.display()));
    }
}
