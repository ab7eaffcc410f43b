//! What people type: cloud configs, the settings file with its values, and provider IDs.

use std::sync::Arc;

use nodemeta::cloud::{self, CloudContext};
use nodemeta::config::{CloudConfig, Layer, Setting, Settings, parse_duration, settings_file};
use nodemeta::context::Context;
use nodemeta::host::{Host, Recorder, Root};
use nodemeta::model::{Conventions, Facts, Known, ProviderIdFormat, Resolved, project, same_uuid};
use testkit::ID;

use super::{ALIAS_BOMB, Target, samples, tagged};

pub const TARGET: Target = Target { name: "config", seeds, run };

const CLOUD_CONF: &str = "[Global]\nauth-url = http://127.0.0.1:5000/v3 ; note\nusername=u\npassword = \"a\\\"#\\n\"\n\
    domain-name=Default\ntenant-id=t\nregion = One\\\n two\napi-url=http://127.0.0.1/client/api\napi-key=k\nsecret-key=s\n\
    [Metadata]\nsearch-order = configDrive,metadataService\nrequest-timeout = 1m30.5s\n[Class \"x\"]\nk\n\
    [Networking]\nipv6-support-disabled\npublic-network-name=p\naddress-sort-order=10.0.0.0/8, fd00::/8\n";
const SETTINGS_FILE: &str = "[nodemeta]\nprovider = openstack\nmetadata-url = http://[::1]:80/x\ntimeout=1h2m3ms\n\
    provider-id-format = a://{region}/{zone}/{id}\nlabel = a.io/b=c, d=\"e f\" # note\nlabel-from-tag = t=a/b,u\n\
    beta-labels\nnode-ip-from=eth0,10.0.0.0/8\nip-family=ipv6,ipv4\nlisten=:80\nnode-name=a.b\nrequire=zone\n";

fn seeds() -> Vec<Vec<u8>> {
    let files =
        [samples("qingcloud/config", ""), samples("ovirt/config", ""), vec![CLOUD_CONF.into(), ALIAS_BOMB.into()]]
            .concat();
    let settings = Setting::ALL.iter().map(|setting| format!("{setting} = {}\n", setting.default()));
    let ids = cloud::names().into_iter().map(|name| format!("{name}://region/{ID}"));
    let values = ["1h2.5m3µs", "x:///{region}/{id}", "qingcloud://i-abcd1234"].map(String::from);
    [tagged(0, files), tagged(1, settings.chain([SETTINGS_FILE.into()])), tagged(2, ids.chain(values))].concat()
}

fn run(input: &[u8]) {
    let Some((tag, bytes)) = input.split_first() else { return };
    [cloud_config, settings, value][usize::from(tag % 3)](bytes);
}

fn cloud_config(bytes: &[u8]) {
    let Ok(config) = CloudConfig::parse("cloud.conf", bytes) else { return };
    config.warnings();
    let host = Host::new(Root::new(std::env::temp_dir()), Recorder::Off);
    let settings = Settings { offline: true, ..Settings::from_layer(&Layer::default(), &[]).unwrap() };
    let context = CloudContext::new(&Context::new(host, Arc::new(settings)), config, false);
    for cloud in cloud::ALL {
        (cloud.configure)(&context).ok();
        (cloud.api)(&context).ok();
    }
}

fn settings(bytes: &[u8]) {
    let given = settings_file::parse("nodemeta.conf", bytes);
    let Ok(settings) = given.and_then(|given| Settings::from_layer(&given, &cloud::names())) else { return };
    let (region, zone) = (Known::text(settings.region), Known::text(settings.zone));
    let facts = Facts { region, zone, ..Facts::with_id(ID.into()) };
    let resolved = Resolved { facts, id_is_sure: true, ..Resolved::default() };
    let conventions = Conventions { cloud: "cloud", provider_id_format: "cloud://{id}", ..Conventions::default() };
    crate::oracle::check(&project(&resolved, &conventions, None, &settings.node, &[]));
}

fn value(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    parse_duration(&text).ok();
    ProviderIdFormat::parse(&text).ok();
    same_uuid(&text, ID);
    for cloud in cloud::ALL {
        if let Some(id) = (cloud.parse_provider_id)(&text) {
            assert_eq!((cloud.parse_id)(&id), Some(id), "{text:?}");
        }
    }
}
