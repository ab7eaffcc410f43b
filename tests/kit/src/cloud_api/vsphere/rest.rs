//! The tagging service, which has logins of its own.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{USER, VSphere};
use crate::{Reply, Request};

impl VSphere {
    pub(super) fn answer_rest(&mut self, path: &str, request: &Request) -> Reply {
        let method = request.method.as_str();
        self.calls.push(format!("{method} {path}"));
        if (method, path) == ("POST", "session") {
            let basic = format!("Basic {}", STANDARD.encode(format!("{USER}:{}", self.password)));
            let is_right = request.header("authorization") == Some(&basic);
            return if is_right { value(self.start_session().into()) } else { error(401, "unauthenticated") };
        }
        let Some(session) = request.header("vmware-api-session-id").filter(|id| self.sessions.contains(*id)) else {
            return error(401, "unauthenticated");
        };
        let mut tags = self.tags.iter().map(|(_, category, name)| (*category, *name));
        let found = match (method, path.split_once("/id:").unwrap_or((path, "")), request.query.as_str()) {
            ("DELETE", ("session", _), "") => {
                self.sessions.remove(session);
                return Reply::status(200);
            }
            ("POST", ("tagging/tag-association", _), "~action=list-attached-tags-on-objects") => {
                let body = request.json();
                let objects = body["object_ids"].as_array().unwrap();
                assert!(objects.len() <= 2000, "vCenter's limit");
                Some(objects.iter().filter_map(|object| self.attached(object)).collect())
            }
            ("GET", ("tagging/category", ""), "") => {
                Some(std::collections::BTreeSet::from_iter(tags.map(|tag| category_id(tag.0))).into_iter().collect())
            }
            ("GET", ("tagging/category", id), "") => {
                tags.find(|tag| category_id(tag.0) == id).map(|(name, _)| json!({"id": id, "name": name}))
            }
            ("GET", ("tagging/tag", id), "") => (tags.find(|tag| tag_id(tag.0, tag.1) == id))
                .map(|(category, name)| json!({"id": id, "name": name, "category_id": category_id(category)})),
            _ => None,
        };
        found.map_or_else(|| error(404, "not_found"), value)
    }

    fn attached(&self, object: &Value) -> Option<Value> {
        let own = self.tags.iter().filter(|(on, ..)| object["id"] == *on && !self.hidden.contains(on));
        let ids: Vec<_> = own.map(|(_, category, name)| tag_id(category, name)).collect();
        (!ids.is_empty()).then(|| json!({"object_id": object, "tag_ids": ids}))
    }
}

fn category_id(name: &str) -> String {
    format!("urn:vmomi:InventoryServiceCategory:{name}:GLOBAL")
}

fn tag_id(category: &str, name: &str) -> String {
    format!("urn:vmomi:InventoryServiceTag:{category}-{name}:GLOBAL")
}

fn value(value: Value) -> Reply {
    Reply::json(200, &json!({"value": value}))
}

fn error(status: u16, kind: &str) -> Reply {
    Reply::json(status, &json!({"type": format!("com.vmware.vapi.std.errors.{kind}"), "value": {"messages": []}}))
}
