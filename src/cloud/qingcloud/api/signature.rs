//! Signing a request as QingCloud's SDKs do.

use aws_lc_rs::hmac::HMAC_SHA256;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::SecretString;

use crate::cloud::common::api::{sign, sorted_query};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// For a GET of exactly this `path`.
pub fn signed_query(path: &str, parameters: &[(&str, &str)], secret: &SecretString) -> String {
    let query = sorted_query(parameters, ENCODED);
    let signature = sign(HMAC_SHA256, secret, &format!("GET\n{path}\n{query}"));
    format!("{query}&signature={}", utf8_percent_encode(&signature, ENCODED))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_signing_vectors_match() {
        let vectors: Vec<Value> =
            serde_json::from_str(include_str!("../../../../tests/samples/qingcloud/signing.json")).unwrap();
        assert_eq!(vectors.len(), 7);
        for vector in vectors {
            let text = |key: &str| vector[key].as_str().unwrap();
            let parameters = vector["params"].as_object().unwrap();
            let parameters: Vec<_> =
                parameters.iter().map(|(name, value)| (&**name, value.as_str().unwrap())).collect();
            assert_eq!(signed_query(text("path"), &parameters, &text("secret").into()), text("signed_query"));
        }
    }
}
