//! Starts the binary. There is no way to build a command that could reach the machine's network.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use url::{Host, Url};

use crate::{Netns, Output, Root, Running, sys, temp_dir};

/// The discard port, where nothing listens: connections are refused at once.
const DEAD_URL: &str = "http://127.0.0.1:9";
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A node to run nodemeta on, any number of times. Runs share the output and state folders.
///
/// The environment is cleared, and `--root` is always given. The constructor decides what the
/// network is, with flags that no variable or file can override and no later argument may repeat.
pub struct Nodemeta {
    home: TempDir,
    launcher: Vec<String>,
    fixed: Vec<OsString>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    netns: Option<String>,
    unprivileged: bool,
}

impl Nodemeta {
    /// Runs with `--offline`.
    pub fn offline(root: &Root) -> Self {
        Self::new(root.path(), &["--offline"])
    }

    /// Runs on a folder that `capture` made.
    pub fn replay(capture: &Path) -> Self {
        assert!(capture.join("capture.json").is_file(), "not a capture");
        Self::new(capture, &[])
    }

    /// Runs with a loopback `--metadata-url`, which ends the search for a metadata service. API
    /// calls to anything but loopback, whichever file, default or catalog names it, go to a dead
    /// loopback proxy.
    pub fn loopback(root: &Root, metadata_url: &str) -> Self {
        assert!(is_loopback(metadata_url), "{metadata_url} is not loopback");
        Self::new(root.path(), &["--metadata-url", metadata_url])
    }

    /// For tests of an API: [`Nodemeta::loopback`] with a metadata service that refuses connections.
    pub fn without_metadata(root: &Root) -> Self {
        Self::loopback(root, DEAD_URL)
    }

    /// Runs in a sealed namespace, where it may dial what it likes.
    pub fn inside(root: &Root, netns: &Netns) -> Self {
        let mut node = Self::new(root.path(), &[]);
        node.netns = Some(netns.name().to_owned());
        node.env.retain(|name, _| !name.ends_with("_proxy"));
        node
    }

    fn new(root: &Path, flags: &[&str]) -> Self {
        let home = temp_dir();
        let at = |name: &str| home.path().join(name).to_str().unwrap().to_owned();
        let env = [
            ("PATH", PATH.to_owned()),
            ("HOME", at("")),
            ("NODEMETA_OUTPUT_DIR", at("output")),
            ("NODEMETA_STATE_DIR", at("state")),
            ("http_proxy", DEAD_URL.to_owned()),
            ("https_proxy", DEAD_URL.to_owned()),
            ("no_proxy", "localhost,127.0.0.0/8,::1".to_owned()),
        ];
        let mut fixed = vec!["--root".into(), root.into()];
        fixed.extend(flags.iter().map(OsString::from));
        Self {
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            home,
            launcher: Vec::new(),
            fixed,
            args: Vec::new(),
            netns: None,
            unprivileged: false,
        }
    }

    /// Flags for every run. They stand before the command.
    pub fn with(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|&arg| arg.to_owned()));
        self
    }

    /// Outside a namespace a proxy must be on loopback, and `no_proxy` may only be removed.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        if self.netns.is_none() && name.to_lowercase().ends_with("_proxy") {
            let exempts = name.eq_ignore_ascii_case("no_proxy");
            assert!(!exempts && is_loopback(value), "{name} would open a way out");
        }
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        let guard = self.netns.is_none() && ["http_proxy", "https_proxy"].contains(&name);
        assert!(!guard, "{name} keeps API calls on loopback");
        self.env.remove(name);
        self
    }

    /// Runs as `nobody` if the tests run as root, so that file modes count.
    pub fn unprivileged(mut self) -> Self {
        if sys::is_root() {
            let everyone = std::fs::Permissions::from_mode(0o777);
            std::fs::set_permissions(self.home.path(), everyone).unwrap();
            // The checkout may be in a folder that only root can enter. The copy is made by
            // another process because a child forked meanwhile would keep ours open for writing.
            crate::run_tool(Command::new("cp").arg(binary()).arg(self.path("nodemeta")));
            self.unprivileged = true;
        }
        self
    }

    /// Runs the binary through a program that takes a command as its last arguments, like strace.
    pub fn under(mut self, launcher: &[&str]) -> Self {
        self.launcher = launcher.iter().map(|&word| word.to_owned()).collect();
        self
    }

    /// A path in the node's scratch folder, which is also its home and working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn output_dir(&self) -> PathBuf {
        self.path("output")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.path("state")
    }

    /// The text of a file in the output folder.
    #[track_caller]
    pub fn output_file(&self, name: &str) -> String {
        std::fs::read_to_string(self.output_dir().join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// For waiting on a file in the output folder: the agent logs what it found before it writes.
    pub fn has_written(&self, name: &str, text: &str) -> bool {
        std::fs::read_to_string(self.output_dir().join(name)).is_ok_and(|content| content.contains(text))
    }

    /// Runs to the end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    /// Runs to the end with stdout, stderr or both sent elsewhere, such as to a [`crate::Terminal`].
    #[track_caller]
    pub fn run_into(&self, args: &[&str], stdout: Option<Stdio>, stderr: Option<Stdio>) -> Output {
        let running = Running::start_wired(self.command(args), |command| {
            let command = stdout.into_iter().fold(command, Command::stdout);
            stderr.into_iter().fold(command, Command::stderr)
        });
        running.wait()
    }

    /// `show -o json`, which must succeed.
    #[track_caller]
    pub fn show(&self) -> serde_json::Value {
        self.run(&["show", "-o", "json"]).success().json()
    }

    /// `get FIELD`, which must succeed, without the final newline.
    #[track_caller]
    pub fn get(&self, field: &str) -> String {
        self.run(&["get", field]).success().line().to_owned()
    }

    #[track_caller]
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(self.command(args))
    }

    #[track_caller]
    fn command(&self, args: &[&str]) -> Command {
        let own = self.args.iter().map(String::as_str);
        let args: Vec<&str> = own.chain(args.iter().copied()).collect();
        for flag in args.iter().filter_map(|arg| arg.split('=').next()) {
            let fixed = self.fixed.iter().any(|word| word == flag) && flag.starts_with("--");
            assert!(!fixed, "{flag} is set by the constructor");
        }
        let mut words: Vec<OsString> = Vec::new();
        if let Some(netns) = &self.netns {
            words.extend(["ip", "netns", "exec", netns].map(OsString::from));
        }
        words.extend(self.launcher.iter().map(OsString::from));
        if self.unprivileged {
            let nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups";
            words.extend(nobody.split(' ').map(OsString::from));
            words.push(self.path("nodemeta").into());
        } else {
            words.push(binary().into());
        }
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(&self.fixed).args(args);
        command.env_clear().envs(&self.env);
        command.current_dir(self.home.path());
        command
    }
}

/// The binary that cargo built beside this test, or the one in `TEST_BINARY`.
fn binary() -> PathBuf {
    std::env::var_os("TEST_BINARY").map_or_else(
        || {
            let test = std::env::current_exe().unwrap();
            test.ancestors().nth(2).unwrap().join("nodemeta")
        },
        |path| std::fs::canonicalize(path).unwrap(),
    )
}

fn is_loopback(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_addresses_count_as_loopback() {
        assert!(is_loopback("http://127.0.0.1:80/x") && is_loopback("http://[::1]"));
        for url in ["http://host.invalid", "http://127.0.0.1@host.invalid", ""] {
            assert!(!is_loopback(url), "{url}");
        }
    }

    #[test]
    #[should_panic(expected = "set by the constructor")]
    fn an_argument_cannot_undo_offline() {
        Nodemeta::offline(&Root::empty()).command(&["show", "--offline=false"]);
    }

    #[test]
    #[should_panic(expected = "way out")]
    fn hosts_cannot_be_exempted_from_the_dead_proxy() {
        Nodemeta::without_metadata(&Root::empty()).env("NO_PROXY", "*");
    }
}
