use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::Path;

use fatfs::{Dir, FileSystem, FormatVolumeOptions, FsOptions, ReadWriteSeek};

/// A drive that Nova made: `server` is `server1` to `server3`, `kind` is `iso` or `vfat`.
pub fn nova_drive(server: &str, kind: &str) -> Vec<u8> {
    let packed = crate::sample_bytes(&format!("openstack/{server}/config-drive.{kind}.gz"));
    let mut image = Vec::new();
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut image).unwrap();
    image
}

/// A small FAT image that holds a copy of `folder`.
pub fn fat_image(label: &str, folder: &Path) -> Vec<u8> {
    let label = format!("{label:11}").into_bytes().try_into().unwrap();
    let mut image = Cursor::new(vec![0; 2 << 20]);
    fatfs::format_volume(&mut image, FormatVolumeOptions::new().volume_label(label)).unwrap();
    image.set_position(0);
    let volume = FileSystem::new(&mut image, FsOptions::new()).unwrap();
    fill(&volume.root_dir(), folder);
    volume.unmount().unwrap();
    image.into_inner()
}

fn fill<T: ReadWriteSeek>(dir: &Dir<T>, from: &Path) {
    for entry in fs::read_dir(from).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        if path.is_dir() {
            fill(&dir.create_dir(name).unwrap(), &path);
        } else {
            let mut file = dir.create_file(name).unwrap();
            file.write_all(&fs::read(&path).unwrap()).unwrap();
        }
    }
}
