//! vim25: logins, the search, views, and a property collector that follows the paths that it is given.

use std::collections::{BTreeMap, BTreeSet};

use roxmltree::{Document, Node};

use super::{ENTITIES, MockCloud, USER, VSphere, VSphereVm};
use crate::{Reply, Request};

/// The type of a fault, and its fields.
type Fault = (&'static str, String);

enum Property {
    Unset,
    Text(String),
    Markup(String),
    One(String),
    Many(Vec<String>),
}

impl VSphere {
    /// A SOAP reply with this content in its body.
    pub fn envelope(status: u16, body: &str) -> Reply {
        let namespaces = "xmlns:soapenv=\"http://schemas.xmlsoap.org/soap/envelope/\" \
            xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\"";
        let text =
            format!("<soapenv:Envelope {namespaces}>\n<soapenv:Body>\n{body}\n</soapenv:Body>\n</soapenv:Envelope>");
        Reply::new(status, text).header("Content-Type", "text/xml; charset=utf-8")
    }

    pub fn fault(kind: &str, words: &str, fields: &str) -> Reply {
        let detail = format!("<{kind}Fault xmlns=\"urn:vim25\" xsi:type=\"{kind}\">{fields}</{kind}Fault>");
        let start = format!("<faultcode>ServerFaultCode</faultcode><faultstring>{}</faultstring>", escape(words));
        Self::envelope(500, &format!("<soapenv:Fault>{start}<detail>{detail}</detail></soapenv:Fault>"))
    }

    pub(super) fn answer_soap(&mut self, request: &Request) -> Reply {
        assert!(request.header("soapaction").unwrap().starts_with("urn:vim25/"));
        let document = Document::parse(str::from_utf8(&request.body).unwrap()).unwrap();
        let call = child(document.root_element(), "Body").first_element_child().unwrap();
        let method = call.tag_name().name();
        self.calls.push(method.to_owned());
        let cookie = request.header("cookie").and_then(|cookie| cookie.strip_prefix("vmware_soap_session="));
        let session = cookie.map(|id| id.trim_matches('"')).filter(|id| self.sessions.contains(*id));
        let respond = |content: String| {
            Self::envelope(200, &format!("<{method}Response xmlns=\"urn:vim25\">{content}</{method}Response>"))
        };
        let result = match (method, text(call, "_this"), session) {
            ("RetrieveServiceContent", "ServiceInstance", _) => Ok(self.service_content()),
            ("Login", "SessionManager", None)
                if (text(call, "userName"), text(call, "password")) == (USER, self.password) =>
            {
                let cookie = format!("vmware_soap_session=\"{}\"; Path=/; HttpOnly; Secure;", self.start_session());
                return respond("<returnval><key>1</key></returnval>".into()).header("Set-Cookie", &cookie);
            }
            ("Login", ..) => Err(("InvalidLogin", String::new())),
            ("RetrievePropertiesEx", "propertyCollector", _) => self.retrieve(call, session),
            (.., None) => Err(("NotAuthenticated", String::new())),
            ("Logout", "SessionManager", Some(session)) => {
                self.sessions.remove(session);
                Ok(String::new())
            }
            ("FindAllByUuid", "SearchIndex", _) if text(call, "vmSearch") == "true" => {
                let has_it = |(id, vm): &(&String, &VSphereVm)| {
                    vm.uuid == text(call, "uuid") && vm.has_config() && !self.hidden.contains(&id.as_str())
                };
                Ok(self.vms.iter().filter(has_it).map(|(id, _)| self.reference("returnval", id)).collect())
            }
            ("CreateContainerView", "ViewManager", Some(session)) => {
                let id = self.new_id("view-");
                self.views
                    .insert(id.clone(), (session.into(), text(call, "container").into(), text(call, "type").into()));
                Ok(self.reference("returnval", &id))
            }
            ("ContinueRetrievePropertiesEx", "propertyCollector", _) => {
                match self.results.remove(text(call, "token")) {
                    Some((objects, size)) => Ok(self.page(objects, size)),
                    None => Err(("InvalidArgument", String::new())),
                }
            }
            _ => Err(("MethodNotFound", String::new())),
        };
        result.map_or_else(|(kind, fields)| Self::fault(kind, kind, &fields), respond)
    }

    fn service_content(&self) -> String {
        format!(
            "<returnval><rootFolder type=\"Folder\">group-d1</rootFolder>\
             <propertyCollector type=\"PropertyCollector\">propertyCollector</propertyCollector>\
             <viewManager type=\"ViewManager\">ViewManager</viewManager>\
             <about><apiType>VirtualCenter</apiType><apiVersion>{}</apiVersion><instanceUuid>{}</instanceUuid></about>\
             <sessionManager type=\"SessionManager\">SessionManager</sessionManager>\
             <searchIndex type=\"SearchIndex\">SearchIndex</searchIndex></returnval>",
            self.version, self.instance_uuid
        )
    }

    fn retrieve(&mut self, call: Node, session: Option<&str>) -> Result<String, Fault> {
        let spec = child(call, "specSet");
        let mut named = BTreeMap::new();
        for path in spec.descendants().filter(|node| node.has_tag_name("selectSet") && !text(*node, "path").is_empty())
        {
            if !text(path, "name").is_empty() && named.insert(text(path, "name"), path).is_some() {
                return Err(("InvalidArgument", "<invalidProperty>name</invalidProperty>".into()));
            }
        }
        let mut reached = BTreeSet::new();
        for start in children(spec, "objectSet") {
            let id = text(start, "obj");
            let is_foreign = self.views.get(id).is_some_and(|(owner, ..)| Some(owner.as_str()) != session);
            if self.kind(id) == child(start, "obj").attribute("type") && !is_foreign {
                reached.extend((text(start, "skip") != "true").then(|| id.to_owned()));
                self.follow(id, start, &named, &mut reached)?;
            } else if text(spec, "reportMissingObjectsInResults") != "true" {
                let kind = child(start, "obj").attribute("type").unwrap();
                return Err(("ManagedObjectNotFound", format!("<obj type=\"{kind}\">{}</obj>", escape(id))));
            }
        }
        let objects = reached.iter().map(|id| self.content(id, spec, session.is_some())).collect::<Result<_, _>>()?;
        Ok(self.page(objects, text(child(call, "options"), "maxObjects").parse().unwrap_or(100)))
    }

    fn follow(
        &self,
        id: &str,
        from: Node,
        named: &BTreeMap<&str, Node>,
        reached: &mut BTreeSet<String>,
    ) -> Result<(), Fault> {
        for path in children(from, "selectSet") {
            let path = if text(path, "path").is_empty() { named[text(path, "name")] } else { path };
            if !self.is_a(id, text(path, "type")) || self.hidden.contains(&id) {
                continue;
            }
            let next = match self.property(id, text(path, "path"))? {
                Property::One(next) => vec![next],
                Property::Many(next) => next,
                _ => Vec::new(),
            };
            for next in next {
                self.follow(&next, path, named, reached)?;
                reached.extend((text(path, "skip") != "true").then_some(next));
            }
        }
        Ok(())
    }

    /// Without a login or the right, the call succeeds, and each property is missing.
    fn content(&self, id: &str, spec: Node, is_logged_in: bool) -> Result<String, Fault> {
        let wanted = children(spec, "propSet").filter(|wanted| self.is_a(id, text(*wanted, "type")));
        let paths: BTreeSet<_> =
            wanted.flat_map(|set| children(set, "pathSet")).filter_map(|path| path.text()).collect();
        let mut content = self.reference("obj", id);
        for path in paths {
            let value = match self.property(id, path)? {
                _ if !is_logged_in || self.hidden.contains(&id) => {
                    let kind = if is_logged_in { "NoPermission" } else { "NotAuthenticated" };
                    content += &format!(
                        "<missingSet><path>{path}</path><fault><fault xsi:type=\"{kind}\"/></fault></missingSet>"
                    );
                    continue;
                }
                Property::Unset => continue,
                Property::Text(text) => format!("<val xsi:type=\"xsd:string\">{}</val>", escape(&text)),
                Property::Markup(markup) => format!("<val>{markup}</val>"),
                Property::One(id) => {
                    self.reference("val", &id).replacen('>', " xsi:type=\"ManagedObjectReference\">", 1)
                }
                Property::Many(ids) => {
                    format!(
                        "<val>{}</val>",
                        String::from_iter(ids.iter().map(|id| self.reference("ManagedObjectReference", id)))
                    )
                }
            };
            content += &format!("<propSet><name>{path}</name>{value}</propSet>");
        }
        Ok(format!("<objects>{content}</objects>"))
    }

    fn page(&mut self, mut objects: Vec<String>, size: usize) -> String {
        let mut token = String::new();
        if objects.len() > size {
            let id = self.new_id("");
            token = format!("<token>{id}</token>");
            self.results.insert(id, (objects.split_off(size), size));
        }
        if objects.is_empty() { String::new() } else { format!("<returnval>{token}{}</returnval>", objects.concat()) }
    }

    fn kind(&self, id: &str) -> Option<&'static str> {
        match ENTITIES.iter().find(|entity| entity.0 == id) {
            Some(entity) => Some(entity.1),
            None if self.vms.contains_key(id) => Some("VirtualMachine"),
            None if self.views.contains_key(id) => Some("ContainerView"),
            None => id.strip_prefix("task-").and_then(|vm| self.vms.get(vm)?.task).map(|_| "Task"),
        }
    }

    fn is_a(&self, id: &str, kind: &str) -> bool {
        self.kind(id)
            .is_some_and(|own| own == kind || (kind == "ManagedEntity" && !["Task", "ContainerView"].contains(&own)))
    }

    fn reference(&self, element: &str, id: &str) -> String {
        format!("<{element} type=\"{}\">{id}</{element}>", self.kind(id).unwrap())
    }

    fn property(&self, id: &str, path: &str) -> Result<Property, Fault> {
        let entity = ENTITIES.iter().find(|entity| entity.0 == id);
        let found = match (self.vms.get(id), entity, path) {
            (Some(_), _, "runtime.vmFailoverInProgress") if self.version < "7.0.2" => None,
            (Some(vm), ..) => vm.property(id, path),
            (_, Some(entity), "name") => Some(Property::Text(entity.2.into())),
            (_, Some((.., "")), "parent") => Some(Property::Unset),
            (_, Some(entity), "parent") => Some(Property::One(entity.3.into())),
            (.., "info.state") => self.vms[&id["task-".len()..]].task.map(|state| Property::Text(state.into())),
            (.., "view") => self.views.get(id).map(|(_, container, kind)| {
                let vms = self.vms.keys().map(String::as_str).filter(|_| container != "datacenter-6");
                let all = vms.chain(ENTITIES.iter().map(|entity| entity.0));
                Property::Many(
                    all.filter(|id| self.is_a(id, kind) && !self.hidden.contains(id)).map(str::to_owned).collect(),
                )
            }),
            _ => None,
        };
        found.ok_or(("InvalidProperty", format!("<name>{path}</name>")))
    }
}

impl VSphereVm {
    fn has_config(&self) -> bool {
        !["inaccessible", "invalid"].contains(&self.connection)
    }

    fn property(&self, id: &str, path: &str) -> Option<Property> {
        let text = |value: &dyn ToString| Property::Text(value.to_string());
        Some(match path {
            "name" => text(&self.name.replace('%', "%25").replace('/', "%2f")),
            "parent" => Property::One("group-v3".into()),
            "resourcePool" => Property::One("resgroup-12".into()),
            "recentTask" => Property::Many(self.task.iter().map(|_| format!("task-{id}")).collect()),
            "guest.hostName" if self.nics.is_empty() => Property::Unset,
            "guest.hostName" => text(&self.name),
            "guest.net" => {
                Property::Markup((0..).zip(&self.nics).map(|(number, nic)| guest_nic(number, nic)).collect())
            }
            _ if path.starts_with("summary.config.") && !self.has_config() => Property::Unset,
            "summary.config.uuid" => text(&self.uuid),
            "summary.config.template" => text(&self.is_template),
            "summary.config.numCpu" => text(&self.cpus),
            "summary.config.memorySizeMB" => text(&4096),
            "summary.config.guestId" => text(&"ubuntu64Guest"),
            "runtime.powerState" => text(&self.power),
            "runtime.connectionState" => text(&self.connection),
            "runtime.host" => Property::One(self.host.into()),
            "runtime.vmFailoverInProgress" => text(&self.is_failing_over),
            _ => return None,
        })
    }
}

fn guest_nic(number: usize, (network, addresses): &(&str, Vec<&str>)) -> String {
    let (mut plain, mut detailed) = (String::new(), String::new());
    for (address, prefix) in addresses.iter().map(|cidr| cidr.split_once('/').unwrap()) {
        let address = format!("<ipAddress>{address}</ipAddress>");
        detailed +=
            &format!("<ipAddress>{address}<prefixLength>{prefix}</prefixLength><state>preferred</state></ipAddress>");
        plain += &address;
    }
    format!(
        "<GuestNicInfo><network>{network}</network>{plain}<macAddress>{}{}</macAddress><connected>true</connected>\
         <deviceConfigId>{}</deviceConfigId><ipConfig>{detailed}</ipConfig></GuestNicInfo>",
        &VSphere::MAC[..16],
        number + 1,
        4000 + number
    )
}

fn children<'a>(node: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.tag_name().name() == name)
}

fn child<'a>(node: Node<'a, 'a>, name: &'a str) -> Node<'a, 'a> {
    children(node, name).next().unwrap()
}

fn text<'a>(node: Node<'a, 'a>, name: &'a str) -> &'a str {
    children(node, name).find_map(|child| child.text()).unwrap_or_default()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
