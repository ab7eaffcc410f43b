//! ISO 9660 and FAT.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};

use hadris_iso::read::IsoImage;

use super::FILE_LIMIT;
use super::device::Device;
use crate::host::files::{read_limited, too_large};

const ISO_DESCRIPTOR: u64 = 16 * 2048;
/// The ISO reader may keep all that it reads, up to a sector a time, so this bounds its memory.
/// Opening a real drive, or reading the largest file allowed, takes under a quarter of it.
const ISO_READS_A_STEP: u32 = 4096;

enum Format {
    Iso,
    Fat,
}

/// The format, and the volume's label.
fn probe<R: Read + Seek>(device: &mut Device<R>) -> io::Result<(Format, String)> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches([' ', '\0']).to_owned();
    let boot = device.bytes_at::<512>(0)?;
    if boot[82..87] == *b"FAT32" {
        return Ok((Format::Fat, text(&boot[71..82])));
    } else if boot[54..57] == *b"FAT" {
        return Ok((Format::Fat, text(&boot[43..54])));
    }
    match device.bytes_at::<72>(ISO_DESCRIPTOR)? {
        descriptor if descriptor[1..6] == *b"CD001" => Ok((Format::Iso, text(&descriptor[40..]))),
        _ => Err(io::Error::other("it is neither ISO 9660 nor FAT")),
    }
}

pub(super) fn label(image: impl Read + Seek) -> Option<String> {
    probe(&mut Device::new(image)).ok().map(|(_, label)| label)
}

/// Those of the `wanted` files that the image has, each whole.
pub fn read_image(image: impl Read + Seek, wanted: &[String]) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let mut device = Device::new(image);
    let (format, _) = probe(&mut device)?;
    device.rewind()?;
    let files = match format {
        Format::Iso => read_iso(device, wanted),
        Format::Fat => read_fat(device, wanted),
    };
    files.map_err(|error| io::Error::other(format!("the drive is damaged or cut short: {error}")))
}

fn check_size(path: &str, size: u64) -> io::Result<()> {
    if size > FILE_LIMIT { Err(io::Error::other(format!("{path}: {}", too_large(FILE_LIMIT)))) } else { Ok(()) }
}

fn read_iso<R: Read + Seek>(device: Device<R>, wanted: &[String]) -> io::Result<BTreeMap<String, Vec<u8>>> {
    // The crate keeps only the kind of the device's error, and ours are all `Other`.
    let foreign = |error: hadris_iso::Error| match error.to_string() {
        kind if kind == "Other" => io::Error::other("it ends early, or its structure has a loop"),
        why => io::Error::other(why),
    };
    let reads_left = device.reads_left();
    reads_left.set(ISO_READS_A_STEP);
    let image = IsoImage::open(device).map_err(foreign)?;
    let mut files = BTreeMap::new();
    for path in wanted {
        reads_left.set(ISO_READS_A_STEP);
        let Some(entry) = image.find_path(path).map_err(foreign)?.filter(|entry| entry.is_file()) else { continue };
        check_size(path, entry.total_size())?;
        files.insert(path.clone(), image.read_file(&entry).map_err(foreign)?);
    }
    Ok(files)
}

fn read_fat<R: Read + Seek>(device: Device<R>, wanted: &[String]) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let filesystem = fatfs::FileSystem::new(device, fatfs::FsOptions::new())?;
    let mut files = BTreeMap::new();
    for path in wanted {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let folder = match filesystem.root_dir().open_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            folder => folder?,
        };
        let is_wanted = |entry: &fatfs::DirEntry<_>| entry.is_file() && entry.file_name().eq_ignore_ascii_case(name);
        let Some(entry) = folder.iter().find(|entry| entry.as_ref().map_or(true, is_wanted)).transpose()? else {
            continue;
        };
        check_size(path, entry.len())?;
        let bytes = read_limited(entry.to_file(), FILE_LIMIT)?;
        if bytes.len() as u64 != entry.len() {
            return Err(io::Error::other(format!("{path} is shorter than its entry says")));
        }
        files.insert(path.clone(), bytes);
    }
    Ok(files)
}
