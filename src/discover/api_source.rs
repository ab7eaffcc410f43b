//! The `api` source: this machine, as the cloud's API describes it.

use std::sync::OnceLock;

use async_trait::async_trait;

use crate::cloud::{Api, Attempt, Cloud, CloudContext, Source};
use crate::config::ConfigError;
use crate::inventory::Query;
use crate::model::text::{excerpt, join};
use crate::model::{Answer, Facts, Failure, SourceName, Vm};

pub(super) struct ApiSource {
    cloud: &'static Cloud,
    context: CloudContext,
    /// Kept, so that its login is reused.
    api: OnceLock<Box<dyn Api>>,
    /// An id that was found by host name need not be searched for again.
    found_id: OnceLock<String>,
}

impl ApiSource {
    pub fn new(cloud: &'static Cloud, context: &CloudContext) -> Self {
        Self { cloud, context: context.clone(), api: OnceLock::new(), found_id: OnceLock::new() }
    }

    fn api(&self) -> Result<&dyn Api, Failure> {
        if let Some(api) = self.api.get() {
            return Ok(api.as_ref());
        }
        let api = (self.cloud.api)(&self.context).map_err(|ConfigError(why)| Failure::Fatal(why))?;
        let api = api.ok_or_else(|| Failure::Absent(format!("no credentials in {}", self.cloud.credentials)))?;
        Ok(self.api.get_or_init(|| api).as_ref())
    }

    async fn find_self(&self, attempt: &Attempt) -> Result<Facts, Failure> {
        self.context.net.may_send()?;
        let api = self.api()?;
        let unknown = |id: &str| format!("it knows no instance {id}; {}", api.advice_for_missing_machine());
        let sure_id =
            attempt.instance.as_ref().filter(|(_, sure)| *sure && !attempt.id_is_provisional).map(|(id, _)| id);
        if let Some(id) = sure_id.or(self.found_id.get()) {
            return this_machine(api, id).await?.ok_or_else(|| Failure::Fatal(unknown(id)));
        }
        let Some((id, _)) = &attempt.instance else { return self.find_namesake(api).await };
        // An id left on the disk may be the template's, which may well exist.
        let found = this_machine(api, id).await?;
        // Read after each answer, since an address may come while the API is asked.
        let local = self.context.host.interfaces()?;
        let why = match found {
            Some(found) if local.belong_to(&found) || (attempt.id_is_provisional && !local.contradict(&found)) => {
                return Ok(found);
            }
            Some(_) => format!("its instance {id} has none of this machine's addresses or MACs"),
            None => unknown(id),
        };
        self.find_namesake(api).await.map_err(|failure| match attempt.id_is_provisional {
            // However the search failed, the id stands contradicted.
            true => Failure::NotThisMachine { id: id.clone(), why: format!("{why}; by the host's name: {failure}") },
            false => failure,
        })
    }

    /// The instance that has this host's name, and one of its addresses or MACs.
    async fn find_namesake(&self, api: &dyn Api) -> Result<Facts, Failure> {
        let found = self.find_by_host_name(api).await?;
        let id = found.instance_id.clone().unwrap_or_default();
        if !self.context.host.interfaces()?.belong_to(&found) {
            return Err(Failure::Fatal(format!(
                "instance {id} has this host's name, but none of its addresses or MACs; set instance-id"
            )));
        }
        self.found_id.get_or_init(|| id);
        Ok(found)
    }

    async fn find_by_host_name(&self, api: &dyn Api) -> Result<Facts, Failure> {
        let host =
            self.context.host.hostname().ok_or_else(|| {
                Failure::Fatal("there is no id and no host name to search for; set instance-id".into())
            })?;
        let short = host.split_once('.').map(|(short, _)| short);
        for name in [Some(host.as_str()), short].into_iter().flatten() {
            let mut matches = Query::once(api).named(name).await?;
            if matches.len() > 1 {
                let ids = join(matches.iter().filter_map(|found| found.instance_id.as_ref()), ", ");
                return Err(Failure::Fatal(format!(
                    "several instances are named {}: {ids}; set instance-id",
                    excerpt(name)
                )));
            } else if let Some(only) = matches.pop() {
                // Only as this machine's record does it lose the addresses that the guest merely claims.
                let id = only.instance_id.unwrap_or_default();
                if let Some(found) = this_machine(api, &id).await? {
                    return Ok(found);
                }
            }
        }
        Err(Failure::Fatal(format!("no instance is named {}, as this host is; set instance-id", excerpt(&host))))
    }
}

async fn this_machine(api: &dyn Api, id: &str) -> Result<Option<Facts>, Failure> {
    Ok(api.this_machine(id).await?.filter(Vm::exists).map(|vm| vm.facts))
}

#[async_trait]
impl Source for ApiSource {
    fn name(&self) -> SourceName {
        SourceName::Api
    }

    async fn read(&self, attempt: &Attempt) -> Result<Answer, Failure> {
        let find = async {
            let mut facts = self.find_self(attempt).await?;
            facts.keep_tags(&self.context.settings.node.wanted_tags());
            Ok(facts)
        };
        self.context.host.recorder.observe("api", find).await.map(Answer::from)
    }

    fn silence(&self) -> Failure {
        self.context.net.api_silence().into()
    }
}
