//! `nodemeta get`

use std::sync::Arc;

use clap::{Arg, ArgMatches, Command};

use super::invocation::with_warnings_logged;
use super::{Invocation, argument, print};
use crate::discover::{Discoverer, provider_id_alone};
use crate::error::Error;
use crate::model::text::printable;
use crate::model::{Field, Scope};
use crate::output::NodeIps;

pub(super) fn command() -> Command {
    Command::new("get")
        .about("Print one raw value")
        .arg(Arg::new("field").value_name("FIELD").required(true).value_parser(Field::ALL.map(Field::name)).help("The value to print; lists are joined with commas"))
        .after_help("Exits with 3 if the value is not known.\n\nExamples:\n  nodemeta get provider-id\n  nodemeta get node-ip --ip-family ipv4,ipv6")
}

pub(super) async fn run(mut invocation: Invocation, arguments: &ArgMatches) -> Result<(), Error> {
    let field = Field::from_name(argument(arguments, "field")).unwrap_or(Field::InstanceId);
    // The hypervisor is looked up only when it is wanted.
    Arc::make_mut(&mut invocation.context.settings).node.host_label |= field == Field::HostId;
    let mut discoverer = match Discoverer::new(invocation.context.clone()).await {
        Err(error) if field == Field::ProviderId => {
            let Some(identity) = provider_id_alone(&invocation.context, &error).await else { return Err(error) };
            tracing::warn!("{error}");
            return print(&format!("{}\n", identity.provider_id.unwrap_or_default()));
        }
        made => made?,
    };
    NodeIps::recall(&mut discoverer);
    // Whether the API adds to a list of addresses depends on all else that is known.
    let scope = if Scope::ADDRESSES.contains(&field) { Scope::ALL } else { Scope::of(&[field]) };
    let mut discovery = discoverer.discover(scope).await;
    // Some values come only with the API's answer, which the lack of another field may call for.
    if discovery.result.as_ref().is_ok_and(|identity| identity.get(field).is_none()) {
        discovery = discoverer.discover_the_rest().await;
    }
    let value = with_warnings_logged(discovery)?.get(field).ok_or_else(|| {
        Error::NotFound(format!("no source gives this machine's {field}; nodemeta doctor shows what each one said"))
    })?;
    print(&format!("{}\n", printable(&value)))
}
