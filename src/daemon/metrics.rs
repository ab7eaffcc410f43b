//! What both pages of metrics have, in Prometheus' text format.

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

/// A metric with `N` labels.
pub type Labelled<const N: usize, Metric> = Family<[(&'static str, &'static str); N], Metric>;

pub fn flag(is_set: bool) -> ConstGauge {
    ConstGauge::new(i64::from(is_set))
}

pub fn new_page(prefix: &'static str, is_ready: bool) -> Registry {
    let mut page = Registry::with_prefix(prefix);
    page.register("build", "The version that runs", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    page.register("ready", "Whether /readyz succeeds", flag(is_ready));
    page
}

pub fn render(page: &Registry) -> String {
    let mut text = String::new();
    prometheus_text::encode(&mut text, page).ok();
    text
}
