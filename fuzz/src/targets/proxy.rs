//! `NO_PROXY`. An input is a URL, a line break, and that variable's value.

use nodemeta::net::proxy::from_environment;

use super::Target;

pub const TARGET: Target = Target { name: "proxy", seeds, run };

fn seeds() -> Vec<Vec<u8>> {
    let no_proxy =
        "b.example:443, .c.example,*.Bücher.example,198.51.100.0/24,[2001:db8::1]:80,::ffff:10.0.0.1,fd00::/8";
    let urls = ["https://a.b.example", "http://a.bücher.example:81", "https://198.51.100.1", "http://[2001:db8::1]"];
    urls.map(|url| format!("{url}\n{no_proxy}").into()).into()
}

fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input).replace('\0', "");
    let Some((Ok(url), no_proxy)) = text.split_once('\n').map(|(url, rest)| (url.parse(), rest)) else { return };
    let is_direct = |no_proxy: &str| {
        // SAFETY: this target starts no thread, and libFuzzer's own does not read the environment.
        unsafe { std::env::set_var("NO_PROXY", no_proxy) };
        from_environment(&url).is_none()
    };
    // No entry, however odd, changes what another means.
    let (first, rest) = no_proxy.split_once(',').unwrap_or((no_proxy, ""));
    assert_eq!(is_direct(no_proxy), is_direct(first) || is_direct(rest));
}
