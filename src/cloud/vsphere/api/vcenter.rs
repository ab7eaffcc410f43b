//! What one vCenter has: the VMs with one UUID, or all of them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::try_join_all;

use super::endpoint::{Endpoint, SoapError};
use super::objects::{DATACENTER, Objects, Record, VM};
use super::query;
use super::session::{Session, Soap};
use super::tags::{Attached, Tags};
use super::xml::Reference;
use crate::cloud::CloudContext;
use crate::cloud::vsphere::config::{Categories, VCenterConfig};
use crate::model::text::{excerpt, join};
use crate::net::ApiError;

/// A guest may report many NICs, and a reply is parsed whole.
const MAX_VMS_A_PAGE: usize = 100;
const OBJECTS_A_REQUEST: usize = 1000;

pub struct VCenter {
    pub endpoint: Arc<Endpoint>,
    /// None means all.
    pub datacenters: Vec<String>,
    soap: Soap,
    tags: Tags,
    vms_a_page: AtomicUsize,
}

/// Some VMs of one vCenter.
pub struct Found {
    pub vcenter_uuid: String,
    pub objects: Objects,
    /// Whether vCenter said, to a login that held, that the recorded VM does not exist.
    pub recorded_is_gone: bool,
}

impl VCenter {
    pub fn new(context: &CloudContext, config: VCenterConfig) -> Self {
        let datacenters = config.datacenters.clone();
        let endpoint = Arc::new(Endpoint::new(context, config));
        Self {
            soap: Soap::new(endpoint.clone()),
            tags: Tags::new(endpoint.clone()),
            vms_a_page: AtomicUsize::new(MAX_VMS_A_PAGE),
            endpoint,
            datacenters,
        }
    }

    /// The `recorded` VM, and unless that runs with this UUID, each that has the UUID. The search is what shows that
    /// the login held when the recorded one was missed.
    pub async fn find(&self, uuid: &str, recorded: Option<&Reference>) -> Result<Found, ApiError> {
        self.soap.run(|session| self.find_in(session, uuid, recorded)).await
    }

    async fn find_in(
        &self,
        session: Arc<Session>,
        uuid: &str,
        recorded: Option<&Reference>,
    ) -> Result<Found, SoapError> {
        let mut found = Found::of(&session);
        if let Some(recorded) = recorded {
            match self.read(&session, std::slice::from_ref(recorded), &mut found.objects).await {
                Err(SoapError::NotFound(Some(object), _)) if object == *recorded => found.recorded_is_gone = true,
                result => result?,
            }
            if found.objects.vms.get(recorded).is_some_and(|vm| vm.runs() && vm.has_uuid(uuid)) {
                return Ok(found);
            }
        }
        let mut others = session.find_by_uuid(uuid).await?;
        others.retain(|vm| !found.objects.vms.contains_key(vm));
        if !others.is_empty() {
            self.read(&session, &others, &mut found.objects).await?;
            if !others
                .iter()
                .filter_map(|vm| found.objects.vms.get(vm))
                .all(|vm| vm.uuid.is_none() || vm.has_uuid(uuid))
            {
                let why = format!("{} gave another VM than the one with the UUID {uuid}", self.endpoint.place);
                return Err(ApiError::partial(why).into());
            }
        }
        Ok(found)
    }

    /// Fails unless each of them is in the answer.
    async fn read(&self, session: &Session, vms: &[Reference], objects: &mut Objects) -> Result<(), SoapError> {
        session.retrieve(query::vms_and_surroundings(vms, session.service.knows_failover), objects).await?;
        match vms.iter().find(|vm| !objects.vms.contains_key(vm)) {
            Some(vm) => Err(self.unread(vm, objects).into()),
            None => Ok(()),
        }
    }

    /// Why a listing lacks some of the `wanted` VMs, each cause with one example.
    pub fn left_out(&self, objects: &Objects, wanted: impl Fn(&Record) -> bool) -> impl Iterator<Item = ApiError> {
        let without_uuid = objects.vms.values().find(|vm| vm.uuid.is_none() && wanted(vm)).map(|vm| {
            let (name, connection) = (vm.name.as_ref().unwrap_or(&vm.reference.id), excerpt(&vm.connection));
            let why = format!("{} gives no UUID for the VM {}", self.endpoint.place, excerpt(name));
            ApiError::BadReply(format!("{why}, which is {connection}; check its datastore"))
        });
        objects.withheld.keys().next().map(|vm| self.unread(vm, objects)).into_iter().chain(without_uuid)
    }

    fn unread(&self, vm: &Reference, objects: &Objects) -> ApiError {
        let id = self.endpoint.http.quote(&vm.id);
        match objects.withheld.get(vm).map(|fault| self.endpoint.http.quote(fault)) {
            Some(fault) if fault == "NoPermission" => self.endpoint.forbidden(&format!("{fault} for {id}")),
            fault => {
                let fault = fault.unwrap_or_else(|| "it is not in the answer".into());
                ApiError::partial(format!("{} could not read {id}: {fault}", self.endpoint.place))
            }
        }
    }

    /// Each VM in the datacenters, without its surroundings.
    pub async fn list(&self) -> Result<Found, ApiError> {
        self.soap.run(|session| self.list_in(session)).await
    }

    async fn list_in(&self, session: Arc<Session>) -> Result<Found, SoapError> {
        match self.read_views(&session).await {
            // A view ends with its login or its datacenter. Making it again tells which.
            Err(SoapError::NotFound(..)) => {
                session.vm_views.lock().await.clear();
                self.read_views(&session).await
            }
            result => result,
        }
    }

    async fn read_views(&self, session: &Session) -> Result<Found, SoapError> {
        let views = self.views(session).await?;
        loop {
            let (page, mut found) = (self.vms_a_page.load(Ordering::Relaxed), Found::of(session));
            let query = query::vms_in(&views, session.service.knows_failover, page);
            match session.retrieve(query, &mut found.objects).await {
                // With kube-proxy's IPVS mode, each guest reports the address of every Service.
                Err(SoapError::Other(ApiError::TooLarge(why))) if page > 1 => {
                    tracing::debug!("asking for smaller pages, since {why}");
                    self.vms_a_page.store(page / 4, Ordering::Relaxed);
                }
                result => return result.map(|()| found),
            }
        }
    }

    async fn views(&self, session: &Session) -> Result<Vec<Reference>, SoapError> {
        let mut views = session.vm_views.lock().await;
        if views.is_empty() {
            let containers = self.containers(session).await?;
            *views = try_join_all(containers.iter().map(|container| session.create_view(container, VM))).await?;
        }
        Ok(views.clone())
    }

    async fn containers(&self, session: &Session) -> Result<BTreeSet<Reference>, SoapError> {
        let root = &session.service.root_folder;
        if self.datacenters.is_empty() {
            return Ok([root.clone()].into());
        }
        let mut objects = Objects::default();
        session.retrieve(query::entities_in(&session.create_view(root, DATACENTER).await?), &mut objects).await?;
        let all = || objects.entities.iter().filter(|(reference, _)| reference.kind == DATACENTER);
        let called = |wanted: &str| {
            Vec::from_iter(
                all().map(|(each, _)| each.clone()).filter(|each| objects.ancestry(Some(each)).is_called(wanted)),
            )
        };
        if let Some(missing) = self.datacenters.iter().find(|wanted| called(wanted).is_empty()) {
            let names = self.endpoint.http.quote(&join(all().map(|(_, datacenter)| &datacenter.name), ", "));
            let why = format!("{} has no datacenter \"{}\"", self.endpoint.place, excerpt(missing));
            let seen = if names.is_empty() { "none" } else { &names };
            return Err(ApiError::Rejected(format!("{why}; check datacenters: its user sees {seen}")).into());
        }
        Ok(self.datacenters.iter().flat_map(|wanted| called(wanted)).collect())
    }

    /// What a listing leaves out: the hosts, pools and folders above these VMs, and the tasks of those that are off.
    pub async fn surroundings(&self, vms: &[Record]) -> Result<Objects, ApiError> {
        let above = vms.iter().flat_map(|vm| [&vm.host, &vm.pool, &vm.folder]).flatten();
        let tasks = vms.iter().filter(|vm| vm.is_off()).flat_map(|vm| &vm.tasks);
        let wanted = &Vec::from_iter(BTreeSet::from_iter(above.chain(tasks)).into_iter().cloned());
        let read = |session: Arc<Session>| async move {
            let mut objects = Objects::default();
            for batch in wanted.chunks(OBJECTS_A_REQUEST) {
                session.retrieve(query::surroundings(batch), &mut objects).await?;
            }
            Ok(objects)
        };
        self.soap.run(read).await
    }

    /// The tags of these VMs, and if zones are wanted, those of all that lies above them.
    pub async fn tags(
        &self,
        vms: &[Record],
        around: &Objects,
        categories: Option<&Categories>,
    ) -> Result<Attached, ApiError> {
        let above = around.entities.keys().filter(|_| categories.is_some());
        let attached = self.tags.attached_to(&Vec::from_iter(vms.iter().map(|vm| &vm.reference).chain(above))).await?;
        if let Some(categories) = categories {
            self.tags.check(categories).await?;
        }
        Ok(attached)
    }

    /// The name of the VM's datacenter, if the config leaves that out.
    pub fn unlisted_datacenter<'a>(&self, vm: &Record, around: &'a Objects) -> Option<&'a str> {
        let datacenter = vm.datacenter(around)?;
        let is_listed = self.datacenters.is_empty() || self.datacenters.iter().any(|name| datacenter.is_called(name));
        datacenter.steps.first().filter(|_| !is_listed).map(|(_, entity)| entity.name.as_str())
    }
}

impl Found {
    fn of(session: &Session) -> Self {
        Self { vcenter_uuid: session.service.uuid.clone(), objects: Objects::default(), recorded_is_gone: false }
    }
}
