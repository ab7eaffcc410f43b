//! Writing the agent's files on another thread, since a slow disk must not starve the watchdog.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::status::Status;
use super::{kubelet, systemd};
use crate::context::Context;
use crate::discover::State;
use crate::error::Error;
use crate::host::FileLock;
use crate::kubelet::ownership::Claim;
use crate::model::Identity;
use crate::output::{ForeignLabels, NodeIps, StaleFiles, write_files, write_provider_id_alone};

/// All that goes into the files.
pub(super) struct Content {
    pub context: Context,
    pub identity: Identity,
    pub state: Option<State>,
    /// `None` while the Node has not been read.
    pub foreign_labels: Option<BTreeSet<String>>,
    /// `None` while they have not been read.
    pub internal_ips_of_node: Option<Vec<IpAddr>>,
    /// This machine has run the agent before and has joined a cluster, so its Node is likely to have labels.
    pub expects_node: bool,
}

pub(super) struct Outcome {
    pub files: Result<(), Error>,
    pub state: Result<(), Error>,
}

/// Makes one write at a time.
#[derive(Default)]
pub(super) struct FileWriter(Arc<Mutex<Option<FileLock>>>);

impl FileWriter {
    /// Brings the files up to date with `status`, and records there how that went.
    pub async fn write(&self, status: &RefCell<Status>) {
        let mut lock = self.0.clone().lock_owned().await;
        let Some(content) = status.borrow().file_content() else { return };
        let written = tokio::task::spawn_blocking(move || {
            kubelet::update_claims(&content.context);
            if content.context.settings.dry_run || !owns_files(&mut lock, &content.context) {
                return Outcome { files: Ok(()), state: Ok(()) };
            }
            content.write()
        });
        let outcome = written.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        status.borrow_mut().record_files(outcome);
    }

    pub async fn write_provider_id_alone(&self, context: Context, identity: Identity) {
        self.remove_stale(context.clone(), Some(&identity)).await;
        let mut lock = self.0.clone().lock_owned().await;
        let write = move || {
            (!context.settings.dry_run && owns_files(&mut lock, &context))
                .then(|| write_provider_id_alone(&context, &identity))
        };
        if let Ok(Some(Err(error))) = tokio::task::spawn_blocking(write).await {
            tracing::error!("{error}");
        }
    }

    /// `known` is what a discovery has learnt, even one that failed.
    pub async fn remove_stale(&self, context: Context, known: Option<&Identity>) {
        let Some(stale) = StaleFiles::find(&context, known).await.filter(|_| !context.settings.dry_run) else { return };
        let mut lock = self.0.clone().lock_owned().await;
        let removal = move || owns_files(&mut lock, &context).then(|| stale.remove(&context));
        if let Ok(Some(Err(error))) = tokio::task::spawn_blocking(removal).await {
            tracing::error!("another instance's files stay: {error}");
        }
    }
}

impl Content {
    /// The labels that might replace a value that must stay.
    fn withheld_from_unread_node(&self) -> BTreeSet<String> {
        let mut keys = ForeignLabels::load(&self.context, &self.identity);
        if self.expects_node {
            let certainty = &self.identity.label_certainty;
            keys.extend(certainty.fill_only.iter().chain(certainty.former_values.keys()).cloned());
        }
        keys
    }

    fn write(&self) -> Outcome {
        let Self { context, identity, state, foreign_labels, .. } = self;
        let withheld = foreign_labels.clone().unwrap_or_else(|| self.withheld_from_unread_node());
        let ips_saved = self.internal_ips_of_node.as_ref().map_or(Ok(()), |ips| NodeIps::save(context, ips));
        let written = write_files(context, identity, &withheld, self.internal_ips_of_node.as_deref());
        written.iter().flatten().for_each(|path| tracing::debug!("wrote {}", path.display()));
        let labels_saved = foreign_labels.as_ref().map_or(Ok(()), |keys| ForeignLabels::save(context, identity, keys));
        let state_saved = state.as_ref().map_or(Ok(()), |state| state.save(context));
        Outcome { files: written.map(drop), state: state_saved.and(labels_saved).and(ips_saved) }
    }
}

/// The kubelet starts from the unit's files, so an agent beside it, whose settings may differ, leaves them alone.
fn owns_files(held: &mut Option<FileLock>, context: &Context) -> bool {
    let path = context.output_dir().join("files.lock");
    if systemd::is_supervising() {
        held.take_if(|lock| lock.path != path);
        held.get_or_insert_with(|| FileLock::new(path)).hold().ok();
        return true;
    }
    !kubelet::is_the_units(Claim::Files, context) && (!path.exists() || FileLock::new(path).hold() != Ok(false))
}
