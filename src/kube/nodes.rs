//! Reading and writing Nodes, and reading Leases.

use std::sync::Arc;

use futures_util::future::try_join_all;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams, Preconditions};

use super::{CachedNode, Client, Error};
use crate::node::{MEMBER_LABELS, Node, Write, WriteError, WriteKind};

/// Nodes in one page of a list. Each has up to 50 images.
pub const PAGE_SIZE: u32 = 100;

impl Client {
    fn nodes(&self) -> Api<CachedNode> {
        Api::all(self.kube.clone())
    }

    pub async fn list_nodes(&self, params: ListParams, on_read: impl Fn()) -> Result<Vec<Arc<Node>>, Error> {
        let (mut nodes, mut params) = (Vec::new(), params.limit(PAGE_SIZE));
        loop {
            let page = self.nodes().list(&params).await.map_err(|error| self.explain(error))?;
            page.metadata.resource_version.ok_or(Error::Malformed)?;
            nodes.extend(page.items.into_iter().map(|cached| cached.object).inspect(|_| on_read()));
            let next = page.metadata.continue_.filter(|token| !token.is_empty());
            if next.is_none() {
                return Ok(nodes);
            } else if next == params.continue_token {
                return Err(Error::Connection(
                    "the list does not end; check for a proxy that mangles its paging".into(),
                ));
            }
            params.continue_token = next;
        }
    }

    /// By a list, since the chart's accounts may not `get` a Node.
    pub async fn read_node(&self, name: &str, label_selector: Option<String>) -> Result<Option<Arc<Node>>, Error> {
        let params = ListParams { label_selector, ..ListParams::default() }.fields(&format!("metadata.name={name}"));
        Ok(self.list_nodes(params, || ()).await?.into_iter().find(|node| node.name() == name))
    }

    /// A Node may come more than once.
    pub async fn control_plane_nodes(&self) -> Result<Vec<Arc<Node>>, Error> {
        let lists = MEMBER_LABELS.map(|key| self.list_nodes(ListParams::default().labels(key), || ()));
        Ok(try_join_all(lists).await?.concat())
    }

    /// Gives the Node's new version, or `None` after a deletion.
    pub async fn write(&self, node: &Node, write: &Write, manager: Option<&str>) -> Result<Option<Arc<Node>>, Error> {
        let (nodes, name, patch) = (self.nodes(), node.name(), Patch::Merge(write.patch(node)));
        let params = PatchParams { field_manager: manager.map(str::to_owned), ..PatchParams::default() };
        let written = if write.deletes() {
            let (uid, version) = (node.metadata.uid.clone(), node.metadata.resource_version.clone());
            let preconditions = Preconditions { uid: Some(uid), resource_version: Some(version) };
            nodes.delete(name, &DeleteParams::default().preconditions(preconditions)).await.map(|_| None)
        } else if write.kind() == WriteKind::Addresses {
            nodes.patch_status(name, &params, &patch).await.map(Some)
        } else {
            nodes.patch(name, &params, &patch).await.map(Some)
        };
        Ok(written.map_err(|error| self.explain(error))?.map(|cached| cached.object))
    }

    pub async fn read_lease(&self, namespace: &str, name: &str) -> Result<Option<LeaseSpec>, Error> {
        // Only the API server's own "NotFound" gives `None`; a proxy's 404 is an error.
        let lease = Api::<Lease>::namespaced(self.kube.clone(), namespace).get_opt(name).await;
        Ok(lease.map_err(|error| self.explain(error))?.and_then(|lease| lease.spec))
    }

    /// When a Lease was last renewed, in seconds since 1970 by its holder's clock.
    pub async fn lease_renewal(&self, namespace: &str, name: &str) -> Result<Option<i64>, Error> {
        Ok(self.read_lease(namespace, name).await?.and_then(|lease| lease.renew_time).map(|time| time.0.as_second()))
    }
}

impl From<&Error> for WriteError {
    fn from(error: &Error) -> Self {
        Self { code: error.code(), message: error.to_string() }
    }
}

/// The value of the metrics' `result` label for a write.
pub fn write_result(error: Option<&WriteError>) -> &'static str {
    error.map_or("ok", |error| if error.is_conflict() { "conflict" } else { "error" })
}
