//! The drop-in for `kubelet.service`.

use super::{Change, Connection, Distribution, Wanted};
use crate::config::ConfigError;
use crate::config::OUTPUT_DIR;
use crate::host::Root;
use crate::kubelet::{Unit, UnitLine};
use crate::model::Failure;

const TEMPLATE: &str = include_str!("../../../systemd/kubelet-drop-in.conf");
const COMMAND_STARTS_AT: &str = "# The unit's own command line";
const VARIABLE: &str = "$NODEMETA_KUBELET_ARGS";

pub(super) fn connect(root: &Root, output_dir: &str) -> Result<Connection, ConfigError> {
    let drop_in = Distribution::Kubeadm.drop_ins().concat();
    let unit = Unit::read(root, "kubelet.service").map_err(|failure| match failure {
        Failure::Absent(why) => ConfigError(format!("{why}; install the kubelet and kubeadm first")),
        failure => ConfigError(failure.to_string()),
    })?;
    let unit = unit.without(&drop_in);
    let start = TEMPLATE.split(COMMAND_STARTS_AT).next().unwrap_or_default();
    let text = match with_our_flags(&unit, &drop_in)? {
        Some(command) => {
            let all_but_the_command = TEMPLATE.rsplit_once("ExecStart=").unwrap_or_default().0;
            format!("{}ExecStart={command}\n", all_but_the_command.replace(OUTPUT_DIR, output_dir))
        }
        None => start.replace(OUTPUT_DIR, output_dir),
    };
    let changes = vec![Change::new(drop_in, Wanted::Text(text))];
    Ok(Connection { changes, kubeconfig: kubeconfig(&unit), needed_at_boot: None })
}

/// The unit's command with our variable as its first argument; `None` if the operator has put it in already.
fn with_our_flags(unit: &Unit, drop_in: &str) -> Result<Option<String>, ConfigError> {
    let refuse = |file: &str, why: &str| {
        ConfigError(format!(
            "kubelet.service is not one that setup can change: {file} {why}. \
             Put {VARIABLE} ahead of the kubelet's other arguments there, and run setup again"
        ))
    };
    let [UnitLine { file, value, .. }] = unit.values("ExecStart")[..] else {
        return Err(refuse(&unit.path, "and its drop-ins do not give exactly one ExecStart"));
    };
    if value.contains("NODEMETA_KUBELET_") {
        return Ok(None);
    }
    let (program, arguments) = value.split_once(char::is_whitespace).unwrap_or((value, ""));
    // A prefix such as `:` or `@` changes the meaning of the arguments.
    if program.starts_with(['-', '@', ':', '+', '!', '|']) || file_name(program) != "kubelet" {
        return Err(refuse(file, "does not start the kubelet directly"));
    }
    if arguments.is_empty() {
        // Our copy of this command would hide the one that kubeadm's package brings.
        return Err(ConfigError(format!("{file} gives the kubelet no arguments; install kubeadm first")));
    }
    if *file != unit.path && file_name(file) >= file_name(drop_in) {
        return Err(refuse(file, &format!("sets ExecStart after {}", file_name(drop_in))));
    }
    Ok(Some(format!("{program} {VARIABLE} {}", arguments.trim_start())))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn kubeconfig(unit: &Unit) -> Option<String> {
    let words = [unit.words("Environment"), unit.words("ExecStart")].concat().join(" ");
    let (_, rest) = words.rsplit_once("--kubeconfig")?;
    let path = rest.strip_prefix(['=', ' '])?.split(' ').next()?;
    (path.starts_with('/') && !path.contains(['$', '%'])).then(|| path.to_owned())
}
