//! The system calls that std lacks, and the seal on the test process.

use std::fs::File;
use std::io::Error;
use std::os::fd::AsRawFd;

/// Runs before `main`, so every thread and child of the test process inherits the namespace.
#[used]
#[unsafe(link_section = ".init_array")]
static SEAL: extern "C" fn() = seal_process;

/// Without the privilege for it nothing changes, and the runner's own guards are all there is.
extern "C" fn seal_process() {
    // SAFETY: plain system calls; the request is zeroed and outlives the ioctl.
    unsafe {
        if libc::unshare(libc::CLONE_NEWNET) != 0 {
            return;
        }
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        let socket = libc::socket(libc::AF_INET, libc::SOCK_DGRAM, 0);
        let raised = libc::ioctl(socket, libc::SIOCSIFFLAGS as _, &request) == 0;
        assert!(raised, "raising lo: {}", Error::last_os_error());
        libc::close(socket);
    }
}

pub fn is_root() -> bool {
    // SAFETY: takes no argument and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// Moves the calling thread, and the threads and processes that it starts from now on.
pub fn join_network(namespace: &File) {
    // SAFETY: the descriptor is open.
    let joined = unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNET) } == 0;
    assert!(joined, "setns: {}", Error::last_os_error());
}

pub fn kill(pid: u32, signal: i32) {
    // SAFETY: takes only numbers.
    let sent = unsafe { libc::kill(pid as libc::pid_t, signal) } == 0;
    assert!(sent, "kill {pid}: {}", Error::last_os_error());
}

/// The path of the other end of a pseudo-terminal, unlocked for opening.
pub fn terminal_path(controller: &File) -> String {
    let mut number: libc::c_uint = 0;
    // SAFETY: the descriptor is open, and `number` outlives the ioctl.
    let named = unsafe {
        libc::unlockpt(controller.as_raw_fd()) == 0
            && libc::ioctl(controller.as_raw_fd(), libc::TIOCGPTN, &mut number) == 0
    };
    assert!(named, "pseudo-terminal: {}", Error::last_os_error());
    format!("/dev/pts/{number}")
}
