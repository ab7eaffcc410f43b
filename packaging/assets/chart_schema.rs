//! The settings in the chart's values.schema.json, so that Helm refuses what the program would refuse at start.

use std::io;

use nodemeta::cloud;
use nodemeta::config::catalog::{Kind, Setting};
use nodemeta::config::{Layer, Settings};
use serde_json::{Value, json};

pub const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/kubernetes/chart/values.schema.json");
/// The file's last key. What stands before it is written by hand.
const START: &str = "\n  \"definitions\": {";
const DURATION: &str = r"\+?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)";

/// `schema` with its definitions made anew, one to a line.
pub fn updated(schema: &str) -> io::Result<String> {
    let (by_hand, _) =
        schema.split_once(START).ok_or_else(|| io::Error::other(format!("{PATH} must end with its definitions")))?;
    let lines = |indent: &str, schema: fn(Setting) -> Value| {
        let line = |setting: &Setting| format!("{indent}\"{setting}\": {}", schema(*setting));
        Setting::ALL.iter().map(line).collect::<Vec<_>>().join(",\n")
    };
    let (properties, values) = (lines("        ", value_or_list), lines("    ", value));
    Ok(format!(
        r#"{by_hand}{START}
    "settings": {{
      "$comment": "Do not edit the definitions. To update them: cargo run --example assets chart-schema",
      "type": "object",
      "additionalProperties": false,
      "properties": {{
{properties}
      }}
    }},
{values}
  }}
}}
"#
    ))
}

/// The chart repeats the flag for each item of a list.
fn value_or_list(setting: Setting) -> Value {
    let value = json!({"$ref": format!("#/definitions/{setting}")});
    json!({"description": setting.help(), "if": {"type": "array"}, "then": {"items": value}, "else": value})
}

/// Helm prints only why an `else` fails. So `if` does the check, and `else` words the error, as "value must be …".
fn value(setting: Setting) -> Value {
    let text = |item: &str| json!({"type": "string", "pattern": pattern(setting, item)});
    if let Some(choices) = setting.choices(&cloud::names()) {
        return json!({"if": text(&any_case(&choices.join("|"))), "else": {"enum": choices}});
    }
    let (check, form) = match setting.kind() {
        Kind::Switch => {
            let spelled = text(&any_case("true|yes|on|1|false|no|off|0"));
            return json!({"if": {"anyOf": [spelled, {"enum": [0, 1]}]}, "else": {"type": "boolean"}});
        }
        Kind::One("DURATION") if program_accepts(setting, "0") => {
            (json!({"anyOf": [text(DURATION), {"const": 0}]}), "a duration with a unit, such as 30s or 5m")
        }
        Kind::One("DURATION") => (
            json!({"allOf": [text(DURATION), {"pattern": r"[1-9]|^\s*$"}]}),
            "a duration above zero with a unit, such as 30s or 5m",
        ),
        Kind::One("URL") => (text(&format!("{}?:.+", any_case("https"))), "a URL with its scheme"),
        Kind::One("TEMPLATE") => (text(r".*\{(id|vmid)\}.*"), "a form that holds {id} or {vmid}"),
        Kind::List("KEY=VALUE") => (text("[^,]*=[^,]*"), "KEY=VALUE"),
        Kind::List("CIDR") => (text("[0-9A-Fa-f]*[.:][0-9A-Fa-f.:]*(/[0-9]+)?"), "an address or a CIDR"),
        _ => return json!({"type": ["string", "boolean", "number"]}),
    };
    json!({"if": check, "else": {"const": form}})
}

/// The program trims a value, takes an empty one for the default, and splits a list at commas.
fn pattern(setting: Setting, item: &str) -> String {
    match setting.kind() {
        Kind::List(_) => format!(r"^(\s*({item})?\s*(,|$))*$"),
        _ => format!(r"^\s*({item})?\s*$"),
    }
}

/// JSON Schema's patterns have no flag for this.
fn any_case(words: &str) -> String {
    let either = |c: char| if c.is_ascii_lowercase() { format!("[{c}{}]", c.to_ascii_uppercase()) } else { c.into() };
    words.chars().map(either).collect()
}

fn program_accepts(setting: Setting, value: &str) -> bool {
    let mut layer = Layer::default();
    layer.add(setting, value, String::new());
    Settings::from_layer(&layer, &cloud::names()).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn committed() -> String {
        std::fs::read_to_string(PATH).unwrap()
    }

    /// Whether the schema takes these settings, which must not depend on whose they are.
    fn validator() -> impl Fn(Value) -> bool {
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        let schema = serde_json::from_str(&updated(&committed()).unwrap()).unwrap();
        compiler.add_resource("file:///values.json", schema).unwrap();
        let index = compiler.compile("file:///values.json", &mut schemas).unwrap();
        move |settings| {
            let [agent, controller] = [json!({"settings": settings}), json!({"controller": {"settings": settings}})]
                .map(|values| schemas.validate(&values, index).is_ok());
            assert_eq!(agent, controller, "{settings}");
            agent
        }
    }

    fn samples() -> Vec<Value> {
        let words = "| |0|+0|1|300|0s|0h0m|5m| 5m |+1.h|.5s|1m30s|1µs|1d|1M|-1s|1 s|1s5|s|true|Yes|OFF|maybe|\
                     RegionOne|a=b|a=b, c=|a=b,c|,|labels, NODE-IP,|labels node-ip|ipv6,ipv4|zone,region|autoauto|\
                     10.0.0.0/8|10.1.2.3, FD00::/8|::1|http://127.0.0.1:80|HTTP://a.invalid|https://a.invalid|\
                     a:///{id}|a://{region}/{vmid}|/etc/a|:19743|kube-system/a";
        let choices = Setting::ALL.iter().filter_map(|setting| setting.choices(&cloud::names())).flatten();
        let choices = choices.flat_map(|word| [json!(word), json!(word.to_uppercase())]);
        let defaults = Setting::ALL.iter().map(|setting| setting.default());
        let untyped = [json!(true), json!(false), json!(0), json!(1), json!(300)];
        words.split('|').chain(defaults).map(Value::from).chain(choices).chain(untyped).collect()
    }

    #[test]
    fn the_committed_schema_is_current() {
        assert!(committed() == updated(&committed()).unwrap(), "run: cargo run --example assets chart-schema");
    }

    #[test]
    fn it_takes_all_that_the_program_takes_and_no_other_word_switch_or_duration() {
        let schema_accepts = validator();
        for &setting in Setting::ALL {
            let is_exact =
                setting.choices(&[]).is_some() || matches!(setting.kind(), Kind::Switch | Kind::One("DURATION"));
            for sample in samples() {
                let flag = sample.as_str().map_or_else(|| sample.to_string(), str::to_owned);
                let expected = program_accepts(setting, &flag);
                for value in [json!([sample]), sample].into_iter().filter(|_| expected || is_exact) {
                    assert_eq!(schema_accepts(json!({setting.name(): value})), expected, "{setting}: {value}");
                }
            }
        }
    }

    #[test]
    fn it_refuses_common_mistakes() {
        let schema_accepts = validator();
        for settings in [
            json!({"regoin": "a"}),
            json!({"betaLabels": true}),
            json!({"label": {"a": "b"}}),
            json!({"label": [{"a": "b"}]}),
            json!({"label": ["a=b", "c"]}),
            json!({"metadata-url": "127.0.0.1"}),
            json!({"provider-id-format": "openstack:///"}),
            json!({"exclude-address": "eth0"}),
        ] {
            assert!(!schema_accepts(settings.clone()), "{settings}");
        }
    }
}
