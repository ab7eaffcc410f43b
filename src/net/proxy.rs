//! The proxy that Go programs, such as kubectl, take from the environment.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

/// The variable that names a proxy for `server`, and its value. Loopback and `NO_PROXY` are spared.
pub fn from_environment(server: &Url) -> Option<(String, String)> {
    choose(server, server.scheme(), |name| std::env::var(name).ok())
}

/// A cloud's own clients also take `ALL_PROXY`.
pub(super) fn for_cloud_api(server: &Url) -> Option<(String, String)> {
    from_environment(server).or_else(|| choose(server, "all", |name| std::env::var(name).ok()))
}

fn choose(server: &Url, scheme: &str, environment: impl Fn(&str) -> Option<String>) -> Option<(String, String)> {
    let variable = |name: &str| {
        let spellings = [name.to_uppercase(), name.to_lowercase()];
        spellings
            .into_iter()
            .find_map(|name| environment(&name).filter(|value| !value.is_empty()).map(|value| (name, value)))
    };
    let (_, no_proxy) = variable("no_proxy").unwrap_or_default();
    variable(&format!("{scheme}_proxy")).filter(|_| !is_exempt(server, &no_proxy))
}

/// Whether `url` is reached directly. `no_proxy` is the value of that variable.
fn is_exempt(url: &Url, no_proxy: &str) -> bool {
    let Some(host) = url.host() else { return true };
    let ip = match host {
        Host::Ipv4(ip) => Some(IpAddr::V4(ip)),
        Host::Ipv6(ip) => Some(ip.to_canonical()),
        Host::Domain(_) => None,
    };
    let matches = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return ip.is_some_and(|ip| network.contains(&ip));
        }
        let (pattern, port) = split_port(entry);
        let host_matches = match (pattern.parse::<IpAddr>(), &host) {
            (Ok(address), _) => Some(address.to_canonical()) == ip,
            (Err(_), Host::Domain(name)) => covers(pattern, name),
            (Err(_), _) => false,
        };
        host_matches && (port.is_empty() || port.parse().ok() == url.port_or_known_default())
    };
    host == Host::Domain("localhost")
        || ip.is_some_and(|ip| ip.is_loopback())
        || no_proxy.split(',').map(str::trim).any(|entry| entry == "*" || matches(entry))
}

/// The port is empty if there is none.
fn split_port(entry: &str) -> (&str, &str) {
    let (host, port) = match entry.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, port),
        _ => (entry, ""),
    };
    (host.trim_matches(['[', ']']), port)
}

/// A domain covers itself and the names below it. With `.` or `*.` in front, it covers only those below.
fn covers(pattern: &str, name: &str) -> bool {
    let only_below = pattern.strip_prefix("*.").or(pattern.strip_prefix('.'));
    let Ok(Host::Domain(domain)) = Host::parse(only_below.unwrap_or(pattern)) else { return false };
    name.strip_suffix(&domain).is_some_and(|front| front.ends_with('.') || (front.is_empty() && only_below.is_none()))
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
            assert_eq!(choose(&server.parse().unwrap(), "https", environment).is_some(), is_used, "{server} {spared}");
        }
    }

    #[test]
    fn no_proxy_means_what_it_means_to_go() {
        for (url, exempting, not_exempting) in [
            ("https://a.b.example", "* b.example .b.example *.b.example A.B.Example b.example:443", "a.b *example : ."),
            ("http://b.example", "b.example b.example:80", ".b.example *.b.example b.example:443 ample"),
            ("http://bücher.example", "Bücher.example xn--bcher-kva.example", "bucher.example"),
            ("http://192.0.2.1:81", "* 192.0.2.1 192.0.2.1:81 192.0.2.9/24", "192.0.2.1:80 192.0.2.2/32 ::/0"),
            ("http://[2001:db8::1]", "2001:db8:0::1 [2001:db8::1]:80 2001:db8::/32", "[2001:db8::1]:81 2001:db8::2"),
        ] {
            let url = url.parse().unwrap();
            for entry in exempting.split(' ') {
                assert!(is_exempt(&url, &format!("other.invalid,, {entry} ")), "{url} {entry}");
            }
            assert!(!is_exempt(&url, &not_exempting.replace(' ', ",")), "{url}");
        }
    }
}
