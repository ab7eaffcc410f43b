//! Calling a cloud's `Api` in this process, as the controller does.

use nodemeta::cli::Invocation;
use nodemeta::cloud::{Page, Wanted};
use nodemeta::config::Layer;
use nodemeta::inventory::{Connection, Paging};
use nodemeta::model::Vm;
use nodemeta::net::ApiError;
use testkit::Root;
use tokio::runtime::{Builder, Runtime};

pub struct Caller {
    pub connection: Connection,
    pub runtime: Runtime,
}

impl Caller {
    /// `root` holds a mock's credentials.
    pub fn new(root: &Root, cloud: &str) -> Self {
        let mut flags = Layer::default();
        for (name, value) in [("root", root.path().to_str().unwrap()), ("provider", cloud)] {
            flags.add(name.parse().unwrap(), value, name.to_owned());
        }
        let context = Invocation::load(&flags).unwrap().context;
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { connection: runtime.block_on(Connection::connect(context, None)).unwrap(), runtime }
    }

    pub fn get(&self, id: &str) -> Result<Option<Vm>, ApiError> {
        self.runtime.block_on(self.connection.api().get(&Wanted::id(id)))
    }

    /// With the locator of an earlier answer.
    pub fn get_again(&self, vm: &Vm) -> Result<Option<Vm>, ApiError> {
        self.runtime.block_on(self.connection.api().get(&Wanted { locator: vm.locator.clone(), ..Wanted::id(vm.id()) }))
    }

    /// All at once.
    pub fn get_all(&self, wanted: &[Wanted]) -> Vec<Result<Option<Vm>, ApiError>> {
        let api = self.connection.api();
        self.runtime.block_on(futures_util::future::join_all(wanted.iter().map(|wanted| api.get(wanted))))
    }

    /// All pages as one.
    pub fn list(&self) -> Result<Page, ApiError> {
        let (mut paging, mut all) = (Paging::default(), Page::default());
        loop {
            let page = self.runtime.block_on(self.connection.api().page(None, paging.cursor()))?;
            let has_more = paging.advance(&page)?;
            all.vms.extend(page.vms);
            all.skipped.extend(page.skipped);
            if !has_more {
                return Ok(all);
            }
        }
    }

    pub fn listed(&self, id: &str) -> Vm {
        self.list().unwrap().vms.into_iter().find(|vm| vm.id() == id).unwrap()
    }
}
