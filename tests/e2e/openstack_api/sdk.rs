//! The real openstacksdk is the judge of what a clouds.yaml means: given the same files and variables, both must
//! reach the same URL of Nova, or neither may.

use std::collections::BTreeMap;

use serde_json::json;
use testkit::*;

use super::lab;
use super::logins::project_token;
use super::tls::front;

/// One set-up a line. `ok` or `no` says whether Nova is reached. Then come `FILE <- TEXT` or `VARIABLE=VALUE`, with
/// ` ;; ` between. `{…}` alone is the only entry of `clouds.yaml`.
const FORMS: &str = include_str!("sdk_forms.txt");

fn words(tls: &crate::tls_front::Front) -> Vec<(&'static str, String)> {
    let of_lab = |name| lab().var(name).to_owned();
    [
        ("$AUTH", "auth: {$LOGIN}".into()),
        ("$LOGIN", "auth_url: '$V3', $NAMES, $DOMAINS".into()),
        ("$BY_TLS", format!("auth: {{auth_url: 'https://127.0.0.1:{}/v3', $NAMES, $DOMAINS}}, $REGION", tls.port)),
        ("$NAMES", "username: nodemeta, password: $PASSWORD, project_name: k8s".into()),
        ("$DOMAINS", "user_domain_name: Default, project_domain_name: Default".into()),
        ("$REGION", "region_name: RegionOne".into()),
        ("$OPENRC", "OS_AUTH_URL=$V3 ;; OS_USER_ID=$USER ;; OS_PASSWORD=$PASSWORD ;; OS_PROJECT_ID=$PROJECT".into()),
        ("$CERTIFICATES", tls.root.arg("")),
        ("$NOVA", lab().var("LAB_COMPUTE_URL").replace("/v2.1", "")),
        ("$TOKEN", project_token()),
        ("$V3", of_lab("OS_AUTH_URL")),
        ("$KEYSTONE", of_lab("LAB_KEYSTONE_URL")),
        ("$PASSWORD", of_lab("OS_PASSWORD")),
        ("$ADMIN_PASSWORD", of_lab("LAB_ADMIN_PASSWORD")),
        ("$USER", of_lab("LAB_USER_ID")),
        ("$PROJECT", of_lab("LAB_PROJECT_ID")),
        ("$CREDENTIAL", of_lab("LAB_APP_CRED_ID")),
        ("$SECRET", of_lab("LAB_APP_CRED_SECRET")),
        ("$TRUSTEE", of_lab("LAB_TRUSTEE_ID")),
        ("$TRUST", of_lab("LAB_TRUST_ID")),
    ]
    .into()
}

/// Writes the files into the node's home, and gives the variables.
fn set_up(node: &Nodemeta, parts: &str) -> BTreeMap<String, String> {
    let home = node.path("").to_str().unwrap().to_owned();
    let mut variables = BTreeMap::from([("HOME".to_owned(), home.clone())]);
    for part in parts.replace("$HOME/", &home).split(" ;; ") {
        let only_entry = format!("clouds:\n  mine: {part}\n");
        let file =
            if part.starts_with('{') { Some(("clouds.yaml", only_entry.as_str())) } else { part.split_once(" <- ") };
        if let Some((path, text)) = file {
            std::fs::create_dir_all(node.path(path).parent().unwrap()).unwrap();
            std::fs::write(node.path(path), text).unwrap();
        } else {
            let (name, value) = part.split_once('=').unwrap();
            variables.insert(name.into(), value.into());
        }
    }
    variables
}

#[test]
fn each_form_reaches_the_url_that_openstacksdk_reaches() {
    let (root, tls, id) = (Root::empty(), front("optional"), lab().server(1, "ID"));
    let words = words(&tls);
    let forms: Vec<&str> = FORMS.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let (mut nodes, mut environments) = (Vec::new(), Vec::new());
    for form in &forms {
        let node = Nodemeta::inside(&root, &lab().netns);
        let variables =
            set_up(&node, &words.iter().fold(form[3..].to_owned(), |text, (word, value)| text.replace(word, value)));
        nodes.push(variables.iter().fold(node, |node, (name, value)| node.env(name, value)));
        environments.push(variables);
    }
    root.write("environments.json", json!(environments).to_string());
    let mut sdk = lab().netns.command("/usr/bin/python3");
    sdk.arg(repo("tests/e2e/openstack_api/sdk.py")).args([id, &root.arg("environments.json")]);
    let verdicts: Vec<String> = serde_json::from_str(&run_tool(&mut sdk)).unwrap();
    assert_eq!(verdicts.len(), forms.len());

    let mut differences = Vec::new();
    for ((form, node), theirs) in forms.iter().zip(nodes).zip(verdicts) {
        let output = node.run(&["instance", "get", id, "--log", "debug"]).never_shows("fake-");
        let mut requests = output.stderr.lines().filter_map(|line| Some(line.split_once("GET ")?.1));
        let ours = requests.rfind(|request| request.contains("/servers/"));
        let agrees = match ours {
            Some(ours) => {
                form.starts_with("ok")
                    && ours.starts_with(&theirs)
                    && (output.code == Some(0)) == theirs.ends_with(" 200")
            }
            None => form.starts_with("no") && theirs.starts_with("refused") && output.code != Some(0),
        };
        if !agrees {
            differences.push(format!("{form}\n  openstacksdk: {theirs}\n  nodemeta: {}", output.stderr));
        }
    }
    assert!(differences.is_empty(), "{} of {} differ:\n{}", differences.len(), forms.len(), differences.join("\n"));
}
