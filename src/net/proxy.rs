//! The proxy that Go programs, such as kubectl, take from the environment.

use hyper_util::client::proxy::matcher::Matcher;
use url::{Host, Url};

/// The variable that names a proxy for `server`, and its value. Loopback and `NO_PROXY` are spared.
pub fn from_environment(server: &Url) -> Option<(String, String)> {
    choose(server, |name| std::env::var(name).ok())
}

fn choose(server: &Url, environment: impl Fn(&str) -> Option<String>) -> Option<(String, String)> {
    let variable =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&environment).find(|value| !value.is_empty());
    let name = format!("{}_PROXY", server.scheme().to_uppercase());
    let proxy = variable(&name)?;
    let is_loopback = match server.host()? {
        Host::Ipv4(ip) => ip.is_loopback(),
        Host::Ipv6(ip) => ip.is_loopback(),
        Host::Domain(name) => name == "localhost",
    };
    // Go also takes HOST:PORT and *.DOMAIN in this list.
    let (list, port) = (variable("NO_PROXY").unwrap_or_default(), format!(":{}", server.port_or_known_default()?));
    let hosts = list.split(',').map(|entry| entry.trim().trim_end_matches(&port).trim_matches(['[', ']']));
    let hosts: Vec<_> = hosts.map(|host| host.trim_start_matches("*.")).collect();
    let matcher = Matcher::builder().all("http://proxy.invalid").no(hosts.join(",")).build();
    let is_spared = hosts.contains(&"*") || matcher.intercept(&server.as_str().parse().ok()?).is_none();
    (!is_loopback && !is_spared).then_some((name, proxy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proxies_apply_where_kubectl_applies_them() {
        let (remote, set) = ("https://api.a.invalid:6443", "https_proxy");
        for (server, variable, spared, is_used) in [
            (remote, set, "", true),
            (remote, set, "b.invalid,,api.a.invalid:443", true),
            (remote, set, "*", false),
            (remote, set, "a.invalid", false),
            (remote, set, "x, *.a.invalid:6443", false),
            ("https://[2001:db8::1]", set, "2001:db8::/32", false),
            (remote, "ALL_PROXY", "", false),
            (remote, "HTTP_PROXY", "", false),
            ("https://127.0.0.2", set, "", false),
            ("https://[::1]", set, "", false),
            ("https://localhost", set, "", false),
        ] {
            let environment = |name: &str| {
                (name == variable).then_some("proxy").or((name == "NO_PROXY").then_some(spared)).map(String::from)
            };
            assert_eq!(choose(&server.parse().unwrap(), environment).is_some(), is_used, "{server} {spared}");
        }
    }
}
