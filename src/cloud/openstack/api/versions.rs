//! Version discovery: a service's root lists its API versions, and where each is.

use serde::Deserialize;
use url::Url;

use super::{JSON, Link, below, web_url};
use crate::cloud::common::lenient::{List, Text, lenient_structs};
use crate::net::{ApiClient, ApiError, Reply, Request};

/// The major and minor number.
pub type Number = (u32, u32);

lenient_structs! {
    /// A root lists all versions, and a version's own URL describes only that one.
    struct Document { versions: Option<Offers>, version: Offer }
    struct Offer { id: Text, status: Text, links: List<Link> }
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Offers {
    Nova(List<Offer>),
    Keystone { values: List<Offer> },
}

/// From a part of a path, or an id such as `v3.14`.
pub fn number(word: &str) -> Option<Number> {
    let digits = word.strip_prefix('v')?;
    let (major, minor) = digits.split_once('.').unwrap_or((digits, "0"));
    Some((major.parse().ok()?, minor.parse().ok()?))
}

pub fn request(root: &Url) -> Request {
    Request::get(below(root, &[""])).header("accept", JSON)
}

/// The versions that are fit for use, with their URLs, newest first.
pub fn offers(reply: &Reply, root: &Url) -> Vec<(Number, Url)> {
    let document = reply.json().ok().filter(|_| [200, 300].contains(&reply.status.as_u16()));
    parse(document.unwrap_or_default(), root)
}

fn parse(document: Document, root: &Url) -> Vec<(Number, Url)> {
    let Some(Offers::Nova(listed) | Offers::Keystone { values: listed }) = document.versions else {
        return Vec::from_iter(document.version.id.get().and_then(number).map(|number| (number, root.clone())));
    };
    let mut offers: Vec<_> = listed.iter().filter_map(|offer| usable(offer, root)).collect();
    offers.sort_by_key(|(number, _)| std::cmp::Reverse(*number));
    offers
}

fn usable(offer: &Offer, root: &Url) -> Option<(Number, Url)> {
    let (id, status) = (offer.id.get()?, offer.status.get()?.to_ascii_lowercase());
    let number = number(id).filter(|_| ["stable", "current", "supported", "deprecated"].contains(&status.as_str()))?;
    let link =
        offer.links.iter().find(|link| link.rel.get() == Some("self")).and_then(|link| web_url(link.href.get()?));
    let url = match link {
        Some(link) if link.origin() == root.origin() => link,
        // Behind a load balancer, a service often names itself by an inner host or by plain HTTP.
        link => {
            let last_part = link.as_ref().and_then(|link| link.path().trim_end_matches('/').rsplit('/').next());
            let usual = if number.0 == 3 { "v3" } else { id };
            below(root, &[last_part.filter(|part| self::number(part).is_some()).unwrap_or(usual)])
        }
    };
    Some((number, url))
}

/// Nova's API at `url`, which may name no version. Only the project's id may follow where the version belongs.
pub async fn find_nova(
    client: &ApiClient,
    url: &Url,
    project_id: Option<&str>,
    setting: &str,
) -> Result<Url, ApiError> {
    let parts: Vec<&str> = url.path().trim_end_matches('/').split('/').collect();
    if parts.iter().rev().take(2).any(|part| number(part).is_some()) {
        return Ok(url.clone());
    }
    let project_id = project_id.filter(|id| parts.last() == Some(id));
    let mut root = url.clone();
    root.set_path(&parts[..parts.len() - usize::from(project_id.is_some())].join("/"));
    let reply = client.send(request(&root).chosen_by(setting)).await?;
    match offers(&reply, &root).into_iter().find(|((major, _), _)| *major == 2) {
        Some((_, api)) => Ok(below(&api, project_id.as_slice())),
        // A gateway may have put the API itself here.
        None if reply.status.is_success() || [401, 403, 404, 405].contains(&reply.status.as_u16()) => Ok(url.clone()),
        None => Err(super::refusal(client, &reply, &format!("check {setting}"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_newest_stable_offer_is_taken_without_leaving_the_host() {
        let offer = |id, status, href| json!({"id": id, "status": status, "links": [{"rel": "self", "href": href}]});
        let best = |versions: Value| {
            let document = serde_json::from_value(json!({"versions": versions})).unwrap();
            parse(document, &"https://a.example/api".parse().unwrap()).first().map(|(_, url)| url.to_string())
        };
        let old = offer("v2.0", "stable", "https://a.example/old/v2.0/");
        let inner = offer("v3.14", "stable", "http://a.example/v3/");
        assert_eq!(best(json!({"values": [inner, old]})).unwrap(), "https://a.example/api/v3");
        assert_eq!(best(json!({"values": [offer("v3.0", "beta", ""), old]})).unwrap(), "https://a.example/old/v2.0/");
        let nova = [offer("v2.0", "SUPPORTED", "http://inner/v2/"), offer("v2.1", "CURRENT", "http://inner/v2.1/")];
        assert_eq!(best(json!(nova)).unwrap(), "https://a.example/api/v2.1");
        assert_eq!(best(json!([nova[0]])).unwrap(), "https://a.example/api/v2");
        assert_eq!(best(json!([])), None);
    }
}
