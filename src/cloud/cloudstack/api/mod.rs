//! Reading VMs from the management server.

mod client;
mod machine;
mod signature;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use async_trait::async_trait;

use super::type_is_offering_name;
use crate::cloud::common::api::key_in;
use crate::cloud::common::pages::{bad_record, largest_page};
use crate::cloud::{Api, CloudContext, Page, Wanted};
use crate::config::ConfigError;
use crate::host::lock;
use crate::model::text::excerpt;
use crate::model::{Locator, Vm, parse_uuid};
use crate::net::ApiError;
use client::{Client, Response, number_after};
use machine::Machine;

const PROJECT: &str = "global.project-id";
/// As a project's id: all of the caller's projects.
const EVERY_PROJECT: &str = "-1";
/// The server allows 500, but that many VMs with several NICs and tags would not fit in memory.
const USUAL_PAGE_SIZE: u64 = 100;

pub fn connect(context: &CloudContext) -> Result<Option<Box<dyn Api>>, ConfigError> {
    let Some(client) = Client::new(context)? else { return Ok(None) };
    Ok(Some(Box::new(Server {
        client,
        project: context.config.string(PROJECT)?,
        project_setting: key_in(&context.config, PROJECT),
        project_id: OnceLock::new(),
        type_is_offering_name: type_is_offering_name(context),
        display_texts: Mutex::default(),
        page_size: AtomicU64::new(USUAL_PAGE_SIZE),
    })))
}

struct Server {
    client: Client,
    /// An id or a name.
    project: Option<String>,
    project_setting: String,
    project_id: OnceLock<String>,
    type_is_offering_name: bool,
    /// By the offering's id.
    display_texts: Mutex<BTreeMap<String, Option<String>>>,
    page_size: AtomicU64,
}

impl Server {
    async fn list_machines(&self, filters: &[(&str, &str)]) -> Result<Response, ApiError> {
        // Without `details`, the server gathers statistics too.
        let mut parameters = [filters, &[("listall", "true"), ("details", "nics,servoff")]].concat();
        parameters.extend(self.project_id().await?.map(|id| ("projectid", id)));
        self.client.call("listVirtualMachines", &parameters).await
    }

    async fn project_id(&self) -> Result<Option<&str>, ApiError> {
        let Some(project) = self.project_id.get().or(self.project.as_ref()) else { return Ok(None) };
        if project == EVERY_PROJECT || parse_uuid(project).is_some() {
            return Ok(Some(project));
        }
        let response = self.client.call("listProjects", &[("name", project), ("listall", "true")]).await?;
        let projects = self.client.result(&response)?.project.as_deref().unwrap_or_default().iter();
        let named = projects.filter(|each| each.name.get().is_some_and(|name| name.eq_ignore_ascii_case(project)));
        let mut ids: Vec<String> = named.filter_map(|each| parse_uuid(each.id.get()?)).collect();
        let how_many = match (ids.pop(), ids.is_empty()) {
            (Some(id), true) => return Ok(Some(self.project_id.get_or_init(|| id))),
            (Some(_), false) => "several projects",
            (None, _) => "no project",
        };
        Err(ApiError::Config(format!(
            "the key sees {how_many} named {}; give the project's id as {}",
            excerpt(project),
            self.project_setting
        )))
    }

    async fn vm(&self, machine: &Machine, response: &Response) -> Result<Vm, ApiError> {
        let id = machine.id.get().and_then(parse_uuid).ok_or_else(|| bad_record(&response.reply))?;
        let instance_type = match machine.serviceofferingid.get() {
            _ if self.type_is_offering_name => machine.serviceofferingname.owned(),
            Some(offering) => self.display_text(offering).await?,
            None => None,
        };
        Ok(machine.vm(id, instance_type))
    }

    /// `None` for an offering that was removed, or that this key may not read.
    async fn display_text(&self, id: &str) -> Result<Option<String>, ApiError> {
        if let Some(known) = lock(&self.display_texts).get(id) {
            return Ok(known.clone());
        }
        let response = self.client.call("listServiceOfferings", &[("id", id)]).await?;
        let offerings = match self.client.result(&response) {
            Err(failure) if failure.is_transient() => return Err(failure),
            result => result.ok().and_then(|content| content.serviceoffering.as_deref()).unwrap_or_default(),
        };
        let offering = offerings.iter().find(|offering| offering.id.get() == Some(id));
        let text = offering.and_then(|offering| offering.displaytext.get()).map(|text| text.trim().to_owned());
        lock(&self.display_texts).insert(id.to_owned(), text.clone());
        Ok(text)
    }

    /// The page at `offset`, and the size that it was asked in.
    async fn list_page(&self, name: Option<&str>, offset: u64) -> Result<(Response, u64), ApiError> {
        let ask = |size: u64| async move {
            let (number, size) = ((offset / size + 1).to_string(), size.to_string());
            let mut filters = vec![("page", number.as_str()), ("pagesize", &size)];
            filters.extend(name.map(|name| ("name", name)));
            self.list_machines(&filters).await
        };
        let (response, size) = largest_page(self.page_size.load(Ordering::Relaxed), offset, ask).await?;
        // A cloud that allows fewer says how many.
        match number_after(response.error_text(), "max allowed page size value:") {
            Some(most @ 1..) if most < size => {
                self.page_size.store(most, Ordering::Relaxed);
                largest_page(most, offset, ask).await
            }
            _ => Ok((response, size)),
        }
    }

    fn machines<'a>(&self, response: &'a Response) -> Result<&'a [Machine], ApiError> {
        Ok(self.client.result(response)?.virtualmachine.as_ref().map_or(&[], |machines| &machines.0))
    }
}

#[async_trait]
impl Api for Server {
    async fn get(&self, Wanted { id, .. }: &Wanted) -> Result<Option<Vm>, ApiError> {
        let response = self.list_machines(&[("id", id)]).await?;
        if response.refuses("id") {
            return Ok(None);
        }
        match self.machines(&response)? {
            [] => Ok(None),
            [machine] if machine.id.get().is_some_and(|own| own.eq_ignore_ascii_case(id)) => {
                self.vm(machine, &response).await.map(Some)
            }
            _ => Err(self.client.foreign(&response)),
        }
    }

    /// A cursor is an offset.
    async fn page(&self, name: Option<&str>, cursor: Option<&str>) -> Result<Page, ApiError> {
        let offset = cursor.and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
        let (response, size) = self.list_page(name, offset).await?;
        let machines = self.machines(&response)?;
        let has_next = !machines.is_empty() && self.client.result(&response)?.count > offset + size;
        let mut page = Page { next: has_next.then(|| (offset + size).to_string()), ..Page::default() };
        for machine in machines {
            page.add(self.vm(machine, &response).await)?;
        }
        Ok(page)
    }

    fn credential_scope(&self, _: &Locator) -> Option<String> {
        Some(format!("{} {:?}", self.client.account(), self.project))
    }
}
