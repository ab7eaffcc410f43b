//! What holds for any text from a cloud, and any order of answers.

mod oracle;

use std::time::Duration;

use nodemeta::config::{Layer, Settings};
use nodemeta::model::*;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use testkit::{ID, Mock, Nodemeta, OpenStackApi, Root, SERVER1, nova_drive, nova_metadata, run_tool};

use crate::support::{FOREVER, OTHER, nova_guest};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Any text, with more than its share of what a shell, YAML, a label or a terminal would trip over.
fn text() -> impl Strategy<Value = String> {
    let hazards = select(
        &[
            "'",
            "\"",
            "\\",
            "\n",
            "\r",
            "\t",
            "\0",
            " ",
            ",",
            "=",
            "$(x)",
            "`x`",
            "#",
            ": ",
            "- ",
            "--",
            ".",
            "_",
            "/",
            "null",
            "~",
            "true",
            "no",
            "0x1F",
            "1e3",
            "010",
            "2001-01-01",
            "\u{1b}[2J",
            "\u{85}",
            "\u{202e}",
            "\u{feff}",
            "İ",
            "\u{212a}",
            "华东",
            "{id}",
            "%",
        ][..],
    );
    let piece = prop_oneof![3 => hazards.prop_map(String::from), 1 => "[a-zA-Z0-9]{1,70}", 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

fn options(settings: &[(&str, &str)]) -> NodeOptions {
    let mut flags = Layer::default();
    for (name, value) in settings {
        flags.add(name.parse().unwrap(), value, (*name).to_owned());
    }
    Settings::from_layer(&flags, &[]).unwrap().node
}

fn identity(reports: &[Report], options: &NodeOptions) -> Result<Identity, Conflict> {
    let conventions = Conventions { cloud: "cloud", provider_id_format: "cloud://{id}", ..Conventions::default() };
    Ok(project(&resolve(reports, false, &Interfaces::default())?, &conventions, None, options, &[]))
}

/// Reports of some of the sources, each failed or about one of two instances.
fn reports() -> impl Strategy<Value = Vec<Report>> {
    use SourceName::*;
    let known =
        || select(vec![Known::Unknown, Known::Nothing, Known::Value("a".to_owned()), Known::Value("b".to_owned())]);
    let id = select(vec![None, Some(ID), Some(ID), Some(ID), Some(OTHER)]);
    let trust = select(vec![Trust::Direct, Trust::MaybeStale, Trust::Unverified]);
    let answer = (id, known(), known(), trust).prop_map(|(id, zone, instance_type, trust)| {
        let facts = Facts { instance_id: id.map(String::from), zone, instance_type, ..Facts::default() };
        Answer { facts, trust, incomplete: None }
    });
    let outcome = prop_oneof![4 => answer.prop_map(Ok), 1 => Just(Err(Failure::silent()))];
    let sources = subsequence(vec![Override, Api, MetadataService, State, ConfigDrive, CloudInit, Dmi, Host], 0..=8);
    (sources, prop::collection::vec(outcome, 8)).prop_map(|(sources, outcomes)| {
        sources.into_iter().zip(outcomes).map(|(source, outcome)| Report::new(source, outcome)).collect()
    })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_text_gives_legal_labels_and_outputs_that_parse_back(
        texts in prop::array::uniform11(text()),
        format in select(&["cloud:///{id}", "cloud://{region}/{zone}/{id}"][..]),
    ) {
        let [name, hostname, region, zone, instance_type, project_id, host_id, hostname_address, network, tag, words] = texts;
        let known = |text: String| Known::text(Some(text));
        let mut facts = Facts {
            name: known(name),
            hostname: known(hostname),
            region: known(region),
            zone: known(zone),
            instance_type: known(instance_type),
            project_id: known(project_id),
            host_id: known(host_id),
            hostname_address: known(hostname_address),
            tags: Known::Value([("pool".into(), tag)].into()),
            ..Facts::with_id(ID.into())
        };
        facts.set_nics(vec![Nic { network: Some(network), ..Nic::default() }]);
        let failure = Failure::Fatal(text::excerpt(&words));
        let reports = [Report::new(SourceName::Api, Ok(facts.into())), Report::new(SourceName::ConfigDrive, Err(failure))];
        let settings =
            [("provider-id-format", format), ("label-from-tag", "pool"), ("host-label", "true"), ("beta-labels", "true")];
        oracle::check(&identity(&reports, &options(&settings)).unwrap());
    }

    #[test]
    fn a_legal_value_is_its_own_label(zone in "[a-zA-Z0-9]([-_.a-zA-Z0-9]{0,61}[a-zA-Z0-9])?") {
        let facts = Facts { zone: Known::Value(zone.clone()), ..Facts::with_id(ID.into()) };
        let identity = identity(&[Report::new(SourceName::Api, Ok(facts.into()))], &options(&[])).unwrap();
        prop_assert_eq!(&identity.labels[labels::ZONE], &zone);
    }

    #[test]
    fn the_order_of_reports_changes_nothing(
        (reports, shuffled) in reports().prop_flat_map(|reports| (Just(reports.clone()), Just(reports).prop_shuffle())),
    ) {
        let result = |reports| identity(reports, &options(&[])).map(|identity| json!(identity));
        prop_assert_eq!(result(&reports), result(&shuffled));
    }
}

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn any_text_on_a_drive_reaches_the_files_whole_and_a_real_shell_unrun(name in text(), zone in text()) {
        let root = nova_guest(json!({"name": name, "availability_zone": zone}));
        let node = Nodemeta::offline(&root);
        node.run(&["write"]).success();
        let identity: Value = serde_json::from_str(&node.output_file("identity.json")).unwrap();
        let given = |text: &str| json!(Some(text).filter(|text| !text.trim().is_empty()));
        prop_assert_eq!((&identity["name"], &identity["zone"]), (&given(&name), &given(&zone)));
        oracle::kubelet_env_parses_back(&node.output_file("kubelet.env"), &identity);

        let env = node.run(&["show", "-o", "env"]).success().stdout;
        // Nothing reaches the shell that the oracle has not found inert.
        let expected = oracle::shell_variables(&env).remove("NODEMETA_ZONE").unwrap_or_default();
        let script = format!("{env}printf %s \"$NODEMETA_ZONE\"");
        prop_assert_eq!(run_tool(std::process::Command::new("sh").args(["-ec", &script])), expected);
    }
}

/// A node whose drive, metadata service and API each name another zone. Request `n` waits for `delays[n]`.
fn answered_after(delays: [u64; 7], api_mode: &str) -> Value {
    let pause = move |number: usize| Duration::from_millis(delays[number % delays.len()]);
    let (api, metadata) = (OpenStackApi::start(), nova_metadata("server1"));
    let service = Mock::start(move |request| {
        let mut reply = metadata(request);
        reply.body = String::from_utf8_lossy(&reply.body).replace("zone-a", "service-zone").into();
        reply.delayed(pause(request.index))
    });
    api.cloud().servers[0]["OS-EXT-AZ:availability_zone"] = "api-zone".into();
    let nova = api.nova_handler();
    api.nova.set_handler(move |request| nova(request).delayed(pause(6)));
    let root = Root::openstack(SERVER1).drive(nova_drive("server1", "iso")).cloud_conf(&api.cloud_conf());
    Nodemeta::loopback(&root, &service.url()).with(&["--api", api_mode, "--live-wait", FOREVER]).show()
}

proptest! {
    #![proptest_config(Config { max_shrink_iters: 0, ..seeded(10) })]

    #[test]
    fn the_order_in_which_servers_answer_changes_nothing(delays in Just([0, 0, 30, 60, 90, 120, 150]).prop_shuffle()) {
        for (api_mode, zone) in [("auto", "service-zone"), ("always", "api-zone")] {
            let identity = answered_after(delays, api_mode);
            prop_assert_eq!(&identity["zone"], zone);
            prop_assert_eq!(identity, answered_after([0; 7], api_mode));
        }
    }
}
