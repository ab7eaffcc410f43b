//! The clouds' APIs, built from their samples. Each checks authentication as
//! its server does, with no code of nodemeta's.

mod cloudstack;
mod events;
mod openstack;
mod ovirt;
mod proxmox;
mod qingcloud;
mod vsphere;

use std::sync::{Arc, Mutex, MutexGuard};

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;

pub use cloudstack::CloudStack;
pub use events::{VmEvent, VmEvents};
pub use openstack::OpenStack;
pub use ovirt::Ovirt;
pub use proxmox::Proxmox;
pub use qingcloud::QingCloud;
pub use vsphere::VSphere;

use crate::{Mock, Reply, Request, Root};

/// What a mock answers from. By default it has one running instance, [`Self::ID`], named `worker-1`, at
/// 192.0.2.10. Each secret holds the word `CANARY`.
pub trait MockCloud: Default + Send + 'static {
    const NAME: &str;
    const ID: &str = crate::ID;
    const MAC: &str;
    const ZONE: &str;
    /// Where under a root the credentials go.
    const CONFIG_PATH: &str = "etc/kubernetes/cloud.conf";
    const REQUESTS_BEFORE_LOGIN: usize = 0;

    fn is_login(request: &Request) -> bool {
        request.method == "POST"
    }

    /// A request that is made once for each login, such as the logout.
    fn comes_with_login(request: &Request) -> bool {
        request.path == Ovirt::LOGOUT_PATH
    }

    /// A guest of the instance [`Self::ID`], with no credentials.
    fn guest() -> Root;

    /// A file for [`Self::CONFIG_PATH`], to which further keys may be appended.
    fn config(url: &str) -> String;

    /// The id of some other instance.
    fn other_id(number: usize) -> String {
        format!("00000000-0000-4000-8000-{number:012}")
    }

    fn answer(&mut self, request: &Request) -> Reply;

    /// Adds a running instance that is like the first.
    fn add(&mut self, id: &str, name: &str);

    /// Gives the first instance another type, with 16 CPUs.
    fn resize(&mut self, instance_type: &str);

    /// From now on the credentials are wrong.
    fn change_secret(&mut self);
}

/// To script a fault, give `server` a handler that wraps [`CloudApi::handler`].
pub struct CloudApi<C> {
    pub server: Mock,
    cloud: Arc<Mutex<C>>,
}

impl<C: MockCloud> CloudApi<C> {
    pub fn start() -> Self {
        let api = Self { server: Mock::start(|_| Reply::status(500)), cloud: Arc::default() };
        api.server.set_handler(api.handler());
        api
    }

    pub fn cloud(&self) -> MutexGuard<'_, C> {
        self.cloud.lock().unwrap()
    }

    pub fn handler(&self) -> impl Fn(&Request) -> Reply + Clone + Send + Sync + use<C> {
        let cloud = self.cloud.clone();
        move |request| cloud.lock().unwrap().answer(request)
    }

    pub fn config(&self) -> String {
        C::config(&self.server.url())
    }

    /// A guest that has the credentials.
    pub fn guest(&self) -> Root {
        C::guest().file(C::CONFIG_PATH, self.config())
    }

    /// A machine that has the credentials and no trace of the cloud.
    pub fn workstation(&self) -> Root {
        Root::empty().file(C::CONFIG_PATH, self.config())
    }

    /// How many logins there have been, and how many other requests, but for those that come with a login.
    pub fn requests(&self) -> (usize, usize) {
        let mut requests = self.server.requests();
        requests.retain(|request| !C::comes_with_login(request));
        let logins = requests.iter().filter(|request| C::is_login(request)).count();
        (logins, requests.len() - logins)
    }
}

fn signature(algorithm: hmac::Algorithm, secret: &str, text: &str) -> String {
    STANDARD.encode(hmac::sign(&hmac::Key::new(algorithm, secret.as_bytes()), text.as_bytes()))
}

/// Percent-encodes all but letters, digits and `kept`.
fn encode(text: &str, kept: &[u8]) -> String {
    let byte =
        |b: u8| if b.is_ascii_alphanumeric() || kept.contains(&b) { char::from(b).into() } else { format!("%{b:02X}") };
    text.bytes().map(byte).collect()
}

/// The time by a server's clock that is `ahead` seconds ahead of this machine's.
fn clock(ahead: i64) -> Timestamp {
    Timestamp::now() + jiff::SignedDuration::from_secs(ahead)
}

fn dated(reply: Reply, now: Timestamp) -> Reply {
    reply.header("Date", &httpdate::fmt_http_date(now.into()))
}
