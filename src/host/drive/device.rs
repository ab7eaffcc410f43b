//! A device or image as the filesystem readers may see it.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::rc::Rc;

const BLOCK: u64 = 2048;
/// A real drive takes a few thousand reads. Only a loop in a damaged one gets this far.
const MOST_READS: u32 = 500_000;

/// Read-only and buffered. Reading past the end is an error, so that a cut image never yields a short file.
pub(super) struct Device<R> {
    inner: R,
    position: u64,
    block: Vec<u8>,
    block_start: Option<u64>,
    reads_left: Rc<Cell<u32>>,
}

impl<R: Read + Seek> Device<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, position: 0, block: Vec::new(), block_start: None, reads_left: Rc::new(Cell::new(MOST_READS)) }
    }

    /// For setting the limit once a reader has taken the device.
    pub fn reads_left(&self) -> Rc<Cell<u32>> {
        self.reads_left.clone()
    }

    pub fn bytes_at<const N: usize>(&mut self, position: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.position = position;
        self.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl<R: Read + Seek> Read for Device<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.reads_left.get().checked_sub(1).ok_or_else(|| io::Error::other("its structure has a loop"))?;
        self.reads_left.set(left);
        let start = self.position / BLOCK * BLOCK;
        if self.block_start != Some(start) {
            self.block_start = None;
            self.block.clear();
            self.inner.seek(SeekFrom::Start(start))?;
            (&mut self.inner).take(BLOCK).read_to_end(&mut self.block)?;
            self.block_start = Some(start);
        }
        let mut rest = self.block.get((self.position - start) as usize..).unwrap_or_default();
        if rest.is_empty() && !buffer.is_empty() {
            return Err(io::Error::other("it is cut short"));
        }
        let count = rest.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl<R: Seek> Seek for Device<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset).ok_or(io::ErrorKind::InvalidInput)?,
            SeekFrom::End(_) => self.inner.seek(to)?,
        };
        Ok(self.position)
    }
}

/// The FAT reader wants a device that it could write to.
impl<R> Write for Device<R> {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
