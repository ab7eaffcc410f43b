//! cloud.conf, read as Go's gcfg reads it.

use serde_json::json;
use testkit::*;

use crate::support::*;

fn run(config: &str, args: &[&str]) -> Output {
    Nodemeta::offline(&nova_guest(json!({})).cloud_conf(config)).run(args)
}

#[test]
fn values_are_what_the_go_programs_that_share_the_file_see() {
    for (config, region) in [
        ("[gLOBAL]\nREGION=a\n", "a"),
        ("[ Global ] ; note\nregion = a#b\n", "a"),
        ("[Global]\nregion = \"a#b;c\"\n", "a#b;c"),
        ("[Global]\nregion = a \"b c\" d \n", "a b c d"),
        ("[Global]\nregion = 'a'\n", "'a'"),
        ("[Global]\nregion = a\\\n  b\n", "a  b"),
        ("[Global]\nregion = a\n[Route]\nx = y\n[Global]\nregion = b\n", "b"),
        ("[Global]\nregion = a\n[Global \"x\"]\nregion = b\n", "a"),
        ("\u{feff}[Global]\r\nregion = a\r\n", "a"),
        ("[Global]\nregion=a\nnew-key=1\n[LoadBalancerClass \"x\"]\nsubnet-id=s\n", "a"),
    ] {
        assert_eq!(run(config, &["get", "region"]).success().line(), region);
    }
}

#[test]
fn a_syntax_error_gives_the_line_but_not_its_text() {
    for line in ["pass_word = CANARY", "password: CANARY", "password = \"CANARY", "password = CANARY\\b", "[Foo.bar]"] {
        let output = run(&format!("[Global]\n\n\n\n\n\n{line}\n"), &["show"]).fails(2);
        let output = output.says("cloud.conf").never_shows("CANARY");
        assert!(output.stderr.contains("line 7") || output.stderr.contains(":7"), "{output}");
    }
}

#[test]
fn a_bad_search_order_duration_or_boolean_is_a_configuration_error() {
    for (section, key, value) in [
        ("Metadata", "search-order", "configdrive"),
        ("Metadata", "search-order", "configDrive,metadataService,configDrive"),
        ("Metadata", "request-timeout", "10"),
        ("Networking", "ipv6-support-disabled", "t"),
    ] {
        run(&format!("[{section}]\n{key} = {value}\n"), &["show"]).fails(2).says(key);
    }
}

#[test]
fn an_empty_file_is_fine() {
    assert_eq!(run("", &["get", "zone"]).success().line(), "zone-a");
}

#[test]
fn a_further_cloud_in_the_file_is_warned_about() {
    let output = run("[Global]\nregion = a\n[Global \"two\"]\nregion = b\npassword = CANARY\n", &["get", "region"]);
    let output = output.success().says("[Global \"two\"] is not read").says("docs/guide/mixed-clusters.md");
    assert_eq!(output.never_shows("CANARY").line(), "a");
    run("[Global]\nregion = a\n[LoadBalancerClass \"x\"]\nk = v\n", &["get", "region"])
        .success()
        .never_shows("not read");
}
