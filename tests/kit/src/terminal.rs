use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;
use std::thread::JoinHandle;

use crate::sys;

/// A pseudo-terminal that keeps what is written to it.
pub struct Terminal {
    device: File,
    screen: JoinHandle<Vec<u8>>,
}

impl Terminal {
    pub fn open() -> Self {
        let open = |path: &str| File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).unwrap();
        let mut controller = open("/dev/ptmx");
        let device = open(&sys::terminal_path(&controller));
        let screen = std::thread::spawn(move || {
            let mut bytes = Vec::new();
            // A terminal ends with an error, once its last writer is gone.
            let _ = controller.read_to_end(&mut bytes);
            bytes
        });
        Self { device, screen }
    }

    pub fn stream(&self) -> Stdio {
        self.device.try_clone().unwrap().into()
    }

    /// All that was shown, with plain line ends. The writers must have ended.
    pub fn text(self) -> String {
        drop(self.device);
        String::from_utf8(self.screen.join().unwrap()).unwrap().replace("\r\n", "\n")
    }
}
