//! systemd's units, read from their files so that an image which is not running can be examined too.

use std::collections::BTreeMap;
use std::path::Path;

use crate::host::Root;
use crate::model::Failure;

/// The first that has a name wins.
const FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
const LIMIT: u64 = 1 << 20;

#[derive(Debug)]
pub struct Unit {
    /// The main file.
    pub path: String,
    /// The `[Service]` section of each file, in the order in which systemd applies them.
    lines: Vec<UnitLine>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnitLine {
    pub file: String,
    key: String,
    pub value: String,
}

impl Unit {
    /// `Absent` if it is not installed.
    pub fn read(root: &Root, name: &str) -> Result<Self, Failure> {
        let path = FOLDERS
            .iter()
            .map(|folder| format!("{folder}/{name}"))
            .find(|path| is_masked(root, path) || root.resolve(path).exists())
            .ok_or_else(|| Failure::Absent(format!("there is no {name}")))?;
        if is_masked(root, &path) {
            return Err(Failure::Fatal(format!("{name} is masked; run systemctl unmask {name}")));
        }
        let mut drop_ins = BTreeMap::new();
        for folder in FOLDERS.map(|folder| format!("{folder}/{name}.d")) {
            for file in root.list(&folder).into_iter().filter(|file| file.ends_with(".conf") && !file.starts_with('.'))
            {
                drop_ins.entry(file.clone()).or_insert(format!("{folder}/{file}"));
            }
        }
        let mut lines = Vec::new();
        for file in std::iter::once(&path).chain(drop_ins.values()).filter(|file| !is_masked(root, file)) {
            match root.read(file, LIMIT) {
                Ok(bytes) => lines.extend(service_lines(file, &String::from_utf8_lossy(&bytes))),
                Err(Failure::Absent(_)) => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(Self { path, lines })
    }

    /// The unit as it would be without this drop-in.
    pub fn without(mut self, file: &str) -> Self {
        self.lines.retain(|line| line.file != file);
        self
    }

    /// The assignments to a key that are in force: an empty one clears those before it.
    pub fn values(&self, key: &str) -> Vec<&UnitLine> {
        let all: Vec<_> = self.lines.iter().filter(|line| line.key == key).collect();
        all.rsplit(|line| line.value.is_empty()).next().unwrap_or_default().to_vec()
    }

    /// The words of those assignments, without quotes. Good for finding a flag, not for running a command.
    pub fn words(&self, key: &str) -> Vec<String> {
        let words = self.values(key).into_iter().flat_map(|line| line.value.split_whitespace());
        words.map(|word| word.replace(['"', '\''], "")).collect()
    }
}

fn is_masked(root: &Root, path: &str) -> bool {
    std::fs::read_link(root.resolve_folder(path)).is_ok_and(|target| target == Path::new("/dev/null"))
}

fn service_lines(file: &str, text: &str) -> Vec<UnitLine> {
    let (mut lines, mut in_service, mut whole) = (Vec::new(), false, String::new());
    // systemd skips a comment even within a continued line. The last, empty line ends one that is left open.
    let parts = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|part| !part.starts_with(['#', ';']));
    for part in parts.chain([""]) {
        if let Some(start) = part.strip_suffix('\\').filter(|start| !start.ends_with('\\')) {
            whole += &format!("{} ", start.trim_end());
            continue;
        }
        let line = std::mem::take(&mut whole) + part;
        if line.starts_with('[') {
            in_service = line == "[Service]";
        } else if let Some((key, value)) = line.split_once('=').filter(|_| in_service) {
            lines.push(UnitLine { file: file.to_owned(), key: key.trim().to_owned(), value: value.trim().to_owned() });
        }
    }
    lines
}
