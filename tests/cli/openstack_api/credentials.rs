//! Where credentials come from, and what a mistake in them is called.

use testkit::*;

use super::{look_up, workstation};

const CLOUDS_YAML: &str = "etc/openstack/clouds.yaml";

fn clouds_yaml(api: &OpenStackApi) -> String {
    format!(
        "clouds:\n  mine:\n    region_name: RegionOne\n    auth:\n      auth_url: {}\n      username: nodemeta\n      \
         password: {}\n      project_name: k8s\n      user_domain_name: Default\n",
        api.auth_url(),
        OpenStackApi::PASSWORD
    )
}

#[test]
fn variables_alone_log_in_and_the_file_wins_over_them() {
    let api = OpenStackApi::start();
    let url = api.auth_url();
    let variables = |password| {
        [
            ("OS_AUTH_URL", url.as_str()),
            ("OS_USERNAME", "nodemeta"),
            ("OS_PASSWORD", password),
            ("OS_PROJECT_NAME", "k8s"),
            ("OS_USER_DOMAIN_NAME", "Default"),
            ("OS_REGION_NAME", "RegionOne"),
        ]
    };
    assert_eq!(look_up(&Root::empty(), &variables(OpenStackApi::PASSWORD)).success().json()["region"], "RegionOne");
    look_up(&Root::empty(), &variables("CANARY-wrong")).fails(1).says("401").says("OS_PASSWORD");
    look_up(&workstation(&api, ""), &variables("CANARY-wrong")).success();
}

#[test]
fn variables_complete_a_file_unless_they_describe_another_cloud() {
    let (api, other) = (OpenStackApi::start(), OpenStackApi::start());
    let (same_keystone, other_keystone) = (api.keystone.url() + "/", other.auth_url());
    let other_nova = format!("{}/v2.1", other.nova.url());
    for (path, text) in [("etc/kubernetes/cloud.conf", api.cloud_conf()), (CLOUDS_YAML, clouds_yaml(&api))] {
        let without = |word| text.lines().filter(|line| !line.contains(word)).collect::<Vec<_>>().join("\n");
        let (root, password) = (Root::empty().file(path, without("password")), ("OS_PASSWORD", OpenStackApi::PASSWORD));
        look_up(&root, &[password]).success();
        look_up(&root, &[password, ("OS_CLOUD", "mine"), ("OS_AUTH_URL", &same_keystone)]).success();
        let logins = api.keystone.requests().len();
        look_up(&root, &[password, ("OS_CLOUD", "mine"), ("OS_AUTH_URL", &other_keystone)]).fails(2).says("a password");
        look_up(&root, &[password, ("OS_CLOUD", "other")]).fails(2);
        assert_eq!(api.keystone.requests().len(), logins);

        root.write(path, without("region"));
        let shell = [
            ("OS_CLOUD", "mine"),
            ("OS_AUTH_URL", &other_keystone),
            ("OS_REGION_NAME", "Elsewhere"),
            ("OS_COMPUTE_ENDPOINT_OVERRIDE", &other_nova),
            ("OS_INSECURE", "true"),
        ];
        look_up(&root, &shell).success().never_shows("Elsewhere").never_shows("not verified");
    }
    assert_eq!(other.requests(), (0, 0));
}

#[test]
fn a_variable_does_not_turn_off_the_verification_that_a_file_asks_for() {
    let api = OpenStackApi::start();
    let yaml = |line| Root::empty().file(CLOUDS_YAML, clouds_yaml(&api) + line);
    for root in [workstation(&api, "ca-file = /ca\n"), yaml("    cacert: /ca\n"), yaml("    verify: true\n")] {
        root.write("ca", "");
        for variable in [("OS_INSECURE", "true"), ("OS_VERIFY", "false")] {
            look_up(&root, &[variable]).success().never_shows("not verified");
        }
    }
    look_up(&yaml(""), &[("OS_INSECURE", "yes")])
        .success()
        .says("OS_INSECURE: the API's certificates are not verified");
}

#[test]
fn clouds_yaml_is_found_chosen_by_name_and_completed_by_secure_yaml() {
    let api = OpenStackApi::start();
    let root = Root::empty().file(CLOUDS_YAML, clouds_yaml(&api));
    assert_eq!(look_up(&root, &[]).success().json()["region"], "RegionOne");

    root.write(CLOUDS_YAML, clouds_yaml(&api).replace(OpenStackApi::PASSWORD, "CANARY-old") + "  other:\n");
    root.write("etc/openstack/secure.yaml", "clouds: {mine: {auth: {password: CANARY-password}}}");
    look_up(&root, &[]).fails(2).says("mine, other").says("OS_CLOUD");
    look_up(&root, &[("OS_CLOUD", "mien")]).fails(2).says("no cloud is named mien");
    look_up(&root, &[("OS_CLOUD", "mine")]).success();
    look_up(&root.cloud_conf("[Global]\nuse-clouds = true\ncloud = mine\n"), &[]).success();
}

#[test]
fn a_password_that_looks_like_a_number_stays_text() {
    let api = OpenStackApi::start();
    for password in ["0123", "1e3", "no", "0x1F", "1.10"] {
        api.cloud().password = password.into();
        let root = Root::empty().file(CLOUDS_YAML, clouds_yaml(&api).replace(OpenStackApi::PASSWORD, password));
        look_up(&root, &[]).success();
    }
}

#[test]
fn however_an_editor_saved_the_credentials_they_work_or_the_line_is_named() {
    let api = OpenStackApi::start();
    let capitals = |text: &str| {
        let line = |line: &str| match line.split_once([':', '=']) {
            Some((key, _)) if !key.contains("mine") => line.replacen(key, &key.to_uppercase(), 1),
            _ => line.to_owned(),
        };
        text.lines().map(line).collect::<Vec<_>>().join("\n")
    };
    for (path, text) in [("etc/kubernetes/cloud.conf", api.cloud_conf()), (CLOUDS_YAML, clouds_yaml(&api))] {
        let saved = [
            text.replace('\n', "\r\n"),
            format!("\u{feff}{text}"),
            text.replace('\n', " \t\n"),
            text.replace(" = ", "\t=\t"),
            capitals(&text),
        ];
        for text in saved {
            assert_eq!(look_up(&Root::empty().file(path, &text), &[]).success().json()["zone"], "zone-a", "{text}");
        }
    }
    let tabbed = Root::empty().file(CLOUDS_YAML, clouds_yaml(&api).replace("  ", "\t"));
    look_up(&tabbed, &[]).fails(2).says("clouds.yaml").says("line 2").says("tab");
}

#[test]
fn a_quoted_password_keeps_its_comment_marks_and_a_cut_one_is_explained() {
    let api = OpenStackApi::start();
    api.cloud().password = "CANARY$s#1;x".into();
    look_up(&workstation(&api, "password = \"CANARY$s#1;x\"\n[LoadBalancer]\nsubnet-id = a\n"), &[]).success();
    look_up(&workstation(&api, "password = CANARY$s#1;x\n"), &[]).fails(1).says("line 8").says("quote");
    let login = api.keystone.requests().pop().unwrap().json();
    assert_eq!(login["auth"]["identity"]["password"]["user"]["password"], "CANARY$s");
}

#[test]
fn an_application_credential_asks_for_no_scope() {
    let api = OpenStackApi::start();
    let root = |id| {
        let secret = format!("application-credential-secret = {}", OpenStackApi::SECRET);
        workstation(&api, &format!("application-credential-id = {id}\n{secret}\n"))
    };
    look_up(&root("credential-id"), &[]).success();
    look_up(&root("unknown"), &[]).fails(1).says("404").says("the credential's id");
}

#[test]
fn keystone_v2_works_and_a_url_without_a_version_is_asked_for_one() {
    let api = OpenStackApi::start();
    for path in ["/v2.0", "/"] {
        look_up(&workstation(&api, &format!("auth-url = {}{path}\n", api.keystone.url())), &[]).success();
    }
    assert_eq!(api.keystone.paths(), ["/v2.0/tokens", "/", "/v3/auth/tokens"]);
}

#[test]
fn half_a_login_is_a_configuration_error_that_names_what_is_missing() {
    for (lines, missing) in [
        ("username = u", "set password"),
        ("password = CANARY", "set username"),
        ("application-credential-id = a", "set application-credential-secret"),
        ("token = CANARY\nos-endpoint-type = private", "public, internal or admin"),
        ("token = CANARY\nca-file = /etc/none.pem", "ca-file in"),
        ("token = CANARY\nauth-url = keystone:5000", "write a URL"),
    ] {
        let root = Root::empty().cloud_conf(&format!("[Global]\nauth-url = http://127.0.0.1:9/v3\n{lines}\n"));
        look_up(&root, &[]).fails(2).says(missing);
    }
    look_up(&Root::empty(), &[]).fails(2).says("no credentials").says("clouds.yaml");
}

#[test]
fn the_catalog_is_read_by_region_and_interface_and_never_guessed() {
    let api = OpenStackApi::start();
    let nova = format!("{}/v2.1", api.nova.url());
    let endpoints = [("Elsewhere", "public", "http://127.0.0.1:9"), ("RegionOne", "internal", &nova)];
    api.cloud().endpoints = endpoints.map(|(region, kind, url)| (region.into(), kind.into(), url.into())).to_vec();
    let ask = |lines| look_up(&workstation(&api, lines), &[]);
    ask("os-endpoint-type = internal\n").success();
    ask("").fails(1).says("no public endpoint").says("os-endpoint-type");
    ask("region =\n").fails(1).says("several regions (Elsewhere, RegionOne)");
    ask("region = regionone\n").fails(1).says("not in regionone");
    assert_eq!(api.nova.requests().len(), 1);
}
