//! systemd's units, read from their files: a generator cannot ask systemd, and an image has none that runs.

mod environment;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::FILE_LIMIT;
use super::layout::LayoutError;
use crate::config::lossy_text;
use crate::host::Root;
use crate::model::Failure;
pub use environment::Environment;

/// The first that has a name wins. The generators' folders are left out, since ours writes there.
const FOLDERS: [&str; 8] = [
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

#[derive(Debug)]
pub struct Unit {
    pub name: String,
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
        for folder in drop_in_folders(root, name, &path) {
            for file in root.list(&folder).into_iter().filter(|file| file.ends_with(".conf") && !file.starts_with('.'))
            {
                drop_ins.entry(file.clone()).or_insert(format!("{folder}/{file}"));
            }
        }
        let mut lines = Vec::new();
        for file in std::iter::once(&path).chain(drop_ins.values()).filter(|file| !is_masked(root, file)) {
            match root.read(file, FILE_LIMIT) {
                Ok(bytes) => lines.extend(service_lines(file, &lossy_text(&bytes))),
                Err(Failure::Absent(_)) => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(Self { name: name.to_owned(), path, lines })
    }

    /// The installed services whose names start so, and can stand unquoted in a command.
    pub fn names(root: &Root, prefix: &str) -> BTreeSet<String> {
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || ":._-".contains(c));
        let files = FOLDERS.iter().flat_map(|folder| root.list(folder));
        files.filter(|name| name.starts_with(prefix) && name.ends_with(".service") && is_plain(name)).collect()
    }

    /// The assignments to a key that are in force: an empty one clears those before it.
    fn values(&self, key: &str) -> Vec<&UnitLine> {
        let all: Vec<_> = self.lines.iter().filter(|line| line.key == key).collect();
        all.rsplit(|line| line.value.is_empty()).next().unwrap_or_default().to_vec()
    }

    pub fn exec_start(&self) -> Result<&UnitLine, LayoutError> {
        match self.values("ExecStart")[..] {
            [only] => Ok(only),
            _ => Err(LayoutError::NoCommand { file: self.path.clone() }),
        }
    }

    /// The words of `ExecStart`, with its variables still in them.
    pub fn command(&self) -> Result<Vec<String>, LayoutError> {
        self.words(self.exec_start()?)
    }

    /// A path from the command line, as the program will find it.
    pub fn absolute(&self, path: &str) -> String {
        let folder = self.values("WorkingDirectory").pop().map_or("/", |line| line.value.trim_start_matches('-'));
        Path::new(folder).join(path).display().to_string()
    }

    fn words(&self, line: &UnitLine) -> Result<Vec<String>, LayoutError> {
        // `\x20`, as k0s writes a blank, is no escape to a shell. No unit holds a NUL.
        let words = shlex::split(&self.fill_specifiers(&line.value).replace(r"\x20", "\0"));
        let words = words.ok_or_else(|| LayoutError::OpenQuote { place: line.file.clone() })?;
        Ok(words.iter().map(|word| word.replace('\0', " ")).collect())
    }

    /// Those that depend on the running machine, such as `%H`, stay as they are.
    fn fill_specifiers(&self, text: &str) -> String {
        let stem = self.name.trim_end_matches(".service");
        let known =
            [("%n", &*self.name), ("%N", stem), ("%p", stem), ("%E", "/etc"), ("%S", "/var/lib"), ("%t", "/run")];
        let fill = |part: &str| known.iter().fold(part.to_owned(), |part, (name, value)| part.replace(name, value));
        text.split("%%").map(fill).collect::<Vec<_>>().join("%")
    }
}

/// Those of the unit, of the unit that it is an alias of, of its prefixes (`k3s-.service.d`), and of all services.
fn drop_in_folders(root: &Root, name: &str, path: &str) -> Vec<String> {
    let real = root.resolve(path).canonicalize().unwrap_or_default();
    let mut names = vec![name.to_owned(), real.file_name().unwrap_or(name.as_ref()).to_string_lossy().into_owned()];
    names.extend(name.rmatch_indices('-').map(|(at, _)| format!("{}.service", &name[..=at])));
    let own = FOLDERS.iter().flat_map(|folder| names.iter().map(move |name| format!("{folder}/{name}.d")));
    own.chain(FOLDERS.map(|folder| format!("{folder}/service.d"))).collect()
}

fn is_masked(root: &Root, path: &str) -> bool {
    std::fs::read_link(root.resolve_folder(path)).is_ok_and(|target| target == Path::new("/dev/null"))
}

fn service_lines(file: &str, text: &str) -> Vec<UnitLine> {
    let (mut lines, mut in_service, mut whole) = (Vec::new(), false, String::new());
    // systemd skips a comment even within a continued line. The last, empty line ends one that is left open.
    let parts = text.lines().map(str::trim).filter(|part| !part.starts_with(['#', ';']));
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
