//! ISO 9660 and FAT. An input is a sparse image: its length, then each sector with its number.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};

use nodemeta::host::drive::read_image;

use super::Target;

pub const TARGET: Target = Target { name: "drive", seeds, run };

const SECTOR: usize = 512;
const WANTED: [&str; 3] =
    ["openstack/latest/meta_data.json", "ec2/latest/meta-data.json", "cloudstack/metadata/vm-id.txt"];

fn seeds() -> Vec<Vec<u8>> {
    let fat12 = testkit::fat_image("config-2", &testkit::sample("cloudstack/configdrive/fresh"));
    let images = [testkit::nova_drive("server1", "iso"), testkit::nova_drive("server1", "vfat"), fat12, fat32()];
    images.iter().map(|image| only_what_is_read(image)).collect()
}

fn run(input: &[u8]) {
    let Some((length, records)) = input.split_first_chunk() else { return };
    let sectors = records.chunks_exact(4 + SECTOR).filter_map(<[u8]>::split_first_chunk);
    let sectors = sectors.map(|(number, bytes)| (u32::from_le_bytes(*number).into(), bytes)).collect();
    read_image(Sparse::new(sectors, u32::from_le_bytes(*length).into()), &WANTED.map(String::from)).ok();
}

fn fat32() -> Vec<u8> {
    let mut image = Cursor::new(vec![0; 40 << 20]);
    let options = fatfs::FormatVolumeOptions::new().fat_type(fatfs::FatType::Fat32).bytes_per_cluster(512);
    fatfs::format_volume(&mut image, options).unwrap();
    let volume = fatfs::FileSystem::new(&mut image, fatfs::FsOptions::new()).unwrap();
    volume.root_dir().create_dir("openstack").unwrap().create_dir("latest").unwrap();
    volume.root_dir().create_file(WANTED[0]).unwrap().write_all(&[b' '; 600]).unwrap();
    volume.unmount().unwrap();
    image.into_inner()
}

fn only_what_is_read(image: &[u8]) -> Vec<u8> {
    let filled = (0..).zip(image.chunks_exact(SECTOR)).filter(|(_, bytes)| *bytes != [0; SECTOR]);
    let mut sparse = Sparse::new(filled.collect(), image.len() as u64);
    assert!(!read_image(&mut sparse, &WANTED.map(String::from)).unwrap().is_empty());
    let mut input = (image.len() as u32).to_le_bytes().to_vec();
    for number in sparse.read {
        input.extend((number as u32).to_le_bytes().iter().chain(sparse.sectors[&number]));
    }
    input
}

struct Sparse<'a> {
    sectors: BTreeMap<u64, &'a [u8]>,
    length: u64,
    position: u64,
    read: BTreeSet<u64>,
}

impl<'a> Sparse<'a> {
    fn new(sectors: BTreeMap<u64, &'a [u8]>, length: u64) -> Self {
        Self { sectors, length, position: 0, read: BTreeSet::new() }
    }
}

impl Read for Sparse<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (number, offset) = (self.position / SECTOR as u64, self.position as usize % SECTOR);
        let sector = self.sectors.get(&number).copied();
        self.read.extend(sector.map(|_| number));
        let left = self.length.saturating_sub(self.position);
        let count = sector.unwrap_or(&[0; SECTOR])[offset..].take(left).read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Sparse<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.length.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}
