//! Signing a request as the management server checks it.

use aws_lc_rs::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::SecretString;

use crate::cloud::common::api::{sign, sorted_query};

/// As Java's encoder has it. The Go and Python clients leave `~` bare, which the server refuses.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'*');

pub fn signed_query(parameters: &[(&str, &str)], secret: &SecretString) -> String {
    let query = sorted_query(parameters, ENCODED);
    let signature = sign(HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret, &query.to_ascii_lowercase());
    format!("{query}&signature={}", utf8_percent_encode(&signature, ENCODED))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_signing_vectors_match() {
        let file: Value =
            serde_json::from_str(include_str!("../../../../tests/samples/cloudstack/signing.json")).unwrap();
        let vectors = file["vectors"].as_array().unwrap();
        assert_eq!(vectors.len(), 12);
        for vector in vectors {
            let parameters = vector["params"].as_object().unwrap();
            let parameters: Vec<_> =
                parameters.iter().map(|(name, value)| (&**name, value.as_str().unwrap())).collect();
            let query = signed_query(&parameters, &file["secret_key"].as_str().unwrap().into());
            let (_, signature) = url::form_urlencoded::parse(query.as_bytes()).last().unwrap();
            assert_eq!(vector["signature"], *signature, "{}", vector["name"]);
        }
    }
}
