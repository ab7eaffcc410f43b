//! What is asked of the property collector. Each function gives the arguments of `RetrievePropertiesEx`.

use super::objects::property::*;
use super::objects::{TASK, VM};
use super::xml::{Reference, Xml};

const PARENTS_A_PAGE: usize = 1000;

const ENTITY: &str = "ManagedEntity";
const VM_PROPERTIES: [&str; 14] =
    [NAME, PARENT, POOL, TASKS, NICS, HOSTNAME, UUID, TEMPLATE, CPUS, MEMORY, GUEST_ID, POWER, CONNECTION, HOST];

/// These VMs, with their tasks and all that lies above them. One that is gone fails the call.
pub fn vms_and_surroundings(vms: &[Reference], knows_failover: bool) -> Xml {
    let mut upwards = Upwards::default();
    let start = vms.iter().map(|vm| {
        let above = [upwards.path(), follow(VM, HOST, [upwards.path()]), follow(VM, POOL, [upwards.path()])];
        object(vm, false, above.into_iter().chain([follow(VM, TASKS, [])]))
    });
    let wanted = [vm_properties(knows_failover), surrounding_properties()];
    arguments(wanted.into_iter().chain(start), PARENTS_A_PAGE)
}

pub fn vms_in(views: &[Reference], knows_failover: bool, page: usize) -> Xml {
    let start = views.iter().map(|view| object(view, true, [follow(&view.kind, "view", [])]));
    arguments([vm_properties(knows_failover)].into_iter().chain(start), page)
}

/// The objects in a view, and all that lies above them.
pub fn entities_in(view: &Reference) -> Xml {
    let start = object(view, true, [follow(&view.kind, "view", [Upwards::default().path()])]);
    arguments([properties(ENTITY, [NAME, PARENT]), start], PARENTS_A_PAGE)
}

/// Tasks, and hosts, pools and folders with all that lies above them. One that is gone is left out.
pub fn surroundings(objects: &[Reference]) -> Xml {
    let mut upwards = Upwards::default();
    let start = objects.iter().map(|each| object(each, false, (each.kind != TASK).then(|| upwards.path())));
    let tolerant = Xml::text("reportMissingObjectsInResults", "true");
    arguments([surrounding_properties()].into_iter().chain(start).chain([tolerant]), PARENTS_A_PAGE)
}

fn arguments(spec: impl IntoIterator<Item = Xml>, page: usize) -> Xml {
    let options = Xml::element("options", [Xml::text("maxObjects", &page.to_string())]);
    Xml::from_iter([Xml::element("specSet", spec), options])
}

fn vm_properties(knows_failover: bool) -> Xml {
    properties(VM, VM_PROPERTIES.into_iter().chain(knows_failover.then_some(FAILOVER)))
}

fn surrounding_properties() -> Xml {
    Xml::from_iter([properties(ENTITY, [NAME, PARENT]), properties(TASK, [TASK_STATE])])
}

fn properties(kind: &str, paths: impl IntoIterator<Item = &'static str>) -> Xml {
    let paths = paths.into_iter().map(|path| Xml::text("pathSet", path));
    Xml::element("propSet", [Xml::text("type", kind)].into_iter().chain(paths))
}

fn object(start: &Reference, skip: bool, paths: impl IntoIterator<Item = Xml>) -> Xml {
    let start = [Xml::reference("obj", start), Xml::text("skip", &skip.to_string())];
    Xml::element("objectSet", start.into_iter().chain(paths))
}

fn follow(kind: &str, path: &str, then: impl IntoIterator<Item = Xml>) -> Xml {
    traversal(None, kind, path, then)
}

fn traversal(name: Option<Xml>, kind: &str, path: &str, then: impl IntoIterator<Item = Xml>) -> Xml {
    let step = [Xml::text("type", kind), Xml::text("path", path), Xml::text("skip", "false")];
    Xml::typed("selectSet", "TraversalSpec", name.into_iter().chain(step).chain(then))
}

/// The path from parent to parent, up to the root folder. A request spells it out once, and then gives its name.
#[derive(Default)]
struct Upwards {
    is_defined: bool,
}

impl Upwards {
    fn path(&mut self) -> Xml {
        let name = Xml::text("name", "upwards");
        let by_name = Xml::element("selectSet", [name.clone()]);
        if std::mem::replace(&mut self.is_defined, true) {
            by_name
        } else {
            traversal(Some(name), ENTITY, PARENT, [by_name])
        }
    }
}
