//! What is wrong with an identity that is still of use. The text is made only for display.

use serde_with::SerializeDisplay;

use super::text::{excerpt, join};
use super::{Failure, Field, SourceName};

#[derive(Debug, Clone, PartialEq, Eq, SerializeDisplay, thiserror::Error)]
pub enum Warning {
    /// About a config file, with its name and the remedy.
    #[error("{0}")]
    Config(String),
    #[error("{0}: {1}")]
    SourceFailed(SourceName, Failure),
    #[error(
        "{from} was refused: it describes instance {}, which has none of this machine's addresses or MACs; \
         if that is this machine, set metadata-url",
        id.as_deref().unwrap_or("without an id")
    )]
    NotThisMachine { from: SourceName, id: Option<String> },
    #[error("{from} was dropped: it describes instance {id}, but {authority} says {own_id}")]
    OtherInstance { from: SourceName, id: String, authority: SourceName, own_id: String },
    #[error(
        "only {0}'s files from an earlier boot give the instance id, and a clone would inherit them; \
         there is no provider ID until another source confirms it"
    )]
    UnconfirmedId(SourceName),
    #[error(
        "{from} gives the id {id}, which {by} contradicts, as on a clone or a machine outside the cloud; \
         there is no provider ID until the API confirms one, or instance-id is set"
    )]
    ContradictedId { from: SourceName, id: String, by: SourceName },
    #[error("there is no provider ID while the instance-id setting contradicts the firmware; correct or remove it")]
    IdContradictsFirmware,
    #[error("there is no provider ID: {0}")]
    NoProviderId(String),
    #[error("there is no node IP: {0}")]
    NoNodeIp(String),
    #[error("the cloud config's network names were not applied: only the cloud's API knows them")]
    NetworkNamesIgnored,
    #[error("the label {} is left out: {reason}", excerpt(key))]
    BadLabelKey { key: String, reason: &'static str },
    #[error("the label {key} is left out: \"{}\" has no character that a label may hold", excerpt(raw))]
    EmptyLabel { key: String, raw: String },
    #[error(
        "no source knows the {}{}",
        join(fields, " or the "),
        api_absence.as_ref().map(|why| format!(" (api: {why})")).unwrap_or_default()
    )]
    UnknownFields { fields: Vec<Field>, api_absence: Option<Failure> },
    #[error("the API was not asked, though api is always (api: {0})")]
    ApiNotAsked(Failure),
}
