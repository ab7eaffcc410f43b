//! `nodemeta.service`: the package's, or one that setup writes for a binary that came alone.

use super::{Change, Wanted, own_files};
use crate::config::ConfigError;
use crate::host::Root;
use crate::kubelet::unit::Unit;
use crate::model::Failure;

const TEMPLATE: &str = include_str!("../../../systemd/nodemeta.service");
const MARK: &str = "# Written by nodemeta setup; --undo removes it. Change it with: systemctl edit nodemeta\n";
pub(super) const OWN_UNIT: &str = "/etc/systemd/system/nodemeta.service";
/// The link that enables the unit.
pub const ENABLED: &str = "/etc/systemd/system/multi-user.target.wants/nodemeta.service";
/// Not a home or temporary folder: the unit runs the program as root, and with a /tmp of its own.
const PROGRAMS: [&str; 3] = ["/usr/bin/nodemeta", "/usr/local/bin/nodemeta", "/opt/bin/nodemeta"];

pub(super) struct AgentUnit {
    pub program: String,
    pub changes: Vec<Change>,
}

impl AgentUnit {
    pub fn plan(root: &Root) -> Result<Self, ConfigError> {
        let enable = |unit: &str| Change::new(ENABLED, Wanted::Link(unit.to_owned()));
        match Unit::read(root, "nodemeta.service") {
            Ok(unit) if !own_files::is_ours(root, OWN_UNIT) => {
                let program = unit.command().unwrap_or_default().into_iter().next().unwrap_or_default();
                if root.resolve(&program).is_file() {
                    return Ok(Self { program, changes: vec![enable(&unit.path)] });
                } else if unit.path == OWN_UNIT {
                    return Err(ConfigError(format!("{OWN_UNIT} runs {program}, which is missing; remove that unit")));
                }
            }
            Ok(_) | Err(Failure::Absent(_)) => {}
            Err(failure) => return Err(ConfigError(failure.to_string())),
        }
        let program = PROGRAMS.into_iter().find(|path| root.resolve(path).is_file()).ok_or_else(|| {
            let this = std::env::current_exe().unwrap_or_else(|_| "nodemeta".into());
            ConfigError(format!(
                "the unit needs nodemeta in /usr/bin, /usr/local/bin or /opt/bin; first run: sudo install -D {} {}",
                this.display(),
                root.resolve(PROGRAMS[1]).display()
            ))
        })?;
        let unit = Change::new(OWN_UNIT, Wanted::Text(format!("{MARK}{}", TEMPLATE.replace(PROGRAMS[0], program))));
        Ok(Self { program: program.to_owned(), changes: vec![unit, enable(OWN_UNIT)] })
    }
}
