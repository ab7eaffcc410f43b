//! Config drives, found by label and read in user space: no mount, no udev, no privilege but read access.

mod device;
mod image;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use image::read_image;
use tokio::sync::Semaphore;

use super::files::{failure, open_without_waiting};
use super::recorder::Recordable;
use super::{Host, Root, SMALL_FILE};
use crate::model::Failure;

const LABEL: &str = "config-2";
const FILE_LIMIT: u64 = 1 << 20;
/// Where cloud-init looks for an unpacked copy.
const COPIES: [&str; 2] = ["/config-drive", "/var/lib/cloud/seed/config_drive"];
/// In 512-byte sectors: 1 GiB. Larger devices are volumes, which are not touched.
const LARGEST_DEVICE: u64 = 1 << 21;
const NEVER_DRIVES: [&str; 7] = ["dm-", "drbd", "fd", "nbd", "ram", "rbd", "zram"];

/// The wanted files that a drive has.
#[derive(Default)]
pub struct Drive {
    pub files: BTreeMap<String, Vec<u8>>,
    /// An unpacked copy on the disk, which survives cloning.
    pub is_copy: bool,
}

impl Drive {
    pub fn file(&self, path: &str) -> Option<&[u8]> {
        self.files.get(path).map(Vec::as_slice)
    }
}

impl Host {
    /// What `extract` keeps of the `wanted` files on the drive that is `given`, or else found by its label.
    pub async fn config_drive<T: Recordable>(
        &self,
        purpose: &str,
        given: Option<&Path>,
        wanted: &[&str],
        extract: impl FnOnce(&Drive) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let read = async {
            let (place, drive) = self
                .read_on_own_thread(given.map(Path::to_owned), wanted.iter().map(|path| (*path).to_owned()).collect())
                .await?;
            extract(&drive).map_err(|failure| failure.reword(|why| format!("{}: {why}", place.display())))
        };
        self.recorder.observe(&format!("drive {purpose}"), read).await
    }

    async fn read_on_own_thread(
        &self,
        given: Option<PathBuf>,
        wanted: Vec<String>,
    ) -> Result<(PathBuf, Drive), Failure> {
        // A device can hang for good, so a second read waits for the first and takes no further thread.
        static TURN: Semaphore = Semaphore::const_new(1);
        let (turn, root) = (TURN.acquire().await, self.root.clone());
        let read = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            given.map_or_else(|| find(&root, &wanted), |path| read_given(path, &wanted))
        });
        read.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

fn read_given(path: PathBuf, wanted: &[String]) -> Result<(PathBuf, Drive), Failure> {
    let files = if path.is_dir() {
        read_folder(&Root::new(&path), Path::new("/"), wanted)
    } else {
        read_device(&path, &path, wanted)
    };
    match files {
        Ok(files) => Ok((path, Drive { files, is_copy: false })),
        Err(failure) => Err(Failure::Fatal(format!("{failure}; check config-drive"))),
    }
}

fn find(root: &Root, wanted: &[String]) -> Result<(PathBuf, Drive), Failure> {
    let by_udev = [LABEL.to_owned(), LABEL.to_uppercase()].map(|label| Path::new("/dev/disk/by-label").join(label));
    let mut closed = Vec::new();
    let mut has_label = |device: &PathBuf| match open_without_waiting(&root.resolve(device)) {
        Ok(file) => image::label(file).is_some_and(|label| label.eq_ignore_ascii_case(LABEL)),
        Err(error) => {
            closed.extend((error.kind() == std::io::ErrorKind::PermissionDenied).then(|| device.display().to_string()));
            false
        }
    };
    let device = by_udev
        .into_iter()
        .find(|link| root.resolve(link).exists())
        .or_else(|| small_devices(root).find(&mut has_label));
    if let Some(device) = device {
        let files = read_device(&root.resolve(&device), &device, wanted)?;
        return Ok((device, Drive { files, is_copy: false }));
    }
    if let Some(copy) = COPIES.into_iter().map(Path::new).find(|copy| root.resolve(copy.join("openstack")).is_dir()) {
        return Ok((copy.to_owned(), Drive { files: read_folder(root, copy, wanted)?, is_copy: true }));
    }
    let unread =
        if closed.is_empty() { String::new() } else { format!(" (permission denied on {})", closed.join(", ")) };
    Err(Failure::Absent(format!("no drive is labelled {LABEL}{unread}")))
}

/// The block devices that could be a config drive, CD drives first.
fn small_devices(root: &Root) -> impl Iterator<Item = PathBuf> {
    let mut names = root.list("/sys/class/block");
    if names.is_empty() {
        names = vec!["sr0".into(), "sr1".into()];
    }
    names.sort_by_key(|name| !name.starts_with("sr"));
    let sectors = |name: &str| {
        String::from_utf8(root.read(format!("/sys/class/block/{name}/size"), SMALL_FILE).ok()?)
            .ok()?
            .trim()
            .parse::<u64>()
            .ok()
    };
    names
        .into_iter()
        .filter(|name| !NEVER_DRIVES.iter().any(|kind| name.starts_with(kind)))
        // A CD drive reports its real size only once it has been opened.
        .filter(move |name| {
            name.starts_with("sr") || sectors(name).is_none_or(|size| (1..=LARGEST_DEVICE).contains(&size))
        })
        .map(|name| Path::new("/dev").join(name))
}

fn read_device(path: &Path, shown: &Path, wanted: &[String]) -> Result<BTreeMap<String, Vec<u8>>, Failure> {
    // Opened the waiting way, so that a CD drive checks its medium and learns its size.
    std::fs::File::open(path).and_then(|file| read_image(file, wanted)).map_err(|error| failure(shown, &error))
}

fn read_folder(root: &Root, folder: &Path, wanted: &[String]) -> Result<BTreeMap<String, Vec<u8>>, Failure> {
    let read = |path: &String| match root.read(folder.join(path), FILE_LIMIT) {
        Err(Failure::Absent(_)) => None,
        result => Some(result.map(|bytes| (path.clone(), bytes))),
    };
    wanted.iter().filter_map(read).collect()
}
