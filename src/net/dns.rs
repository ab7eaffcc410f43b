//! Name look-ups.

use std::net::IpAddr;

use super::Net;
use crate::model::Failure;

impl Net {
    pub async fn resolve_name(&self, name: &str) -> Result<Vec<IpAddr>, Failure> {
        let look_up = async {
            self.may_send()?;
            let found = tokio::net::lookup_host((name, 0))
                .await
                .map_err(|_| Failure::Unreachable(format!("the name {name} does not resolve")))?;
            Ok(found.map(|address| address.ip()).collect())
        };
        self.host.recorder.observe(&format!("dns {name}"), look_up).await
    }
}

/// Keeps a static binary to /etc/hosts and DNS. It would otherwise load the host's NSS modules,
/// which belong to another glibc and can crash it. Call this before any thread starts.
pub fn use_built_in_resolvers() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    #[allow(unsafe_code)]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const std::ffi::c_char,
                services: *const std::ffi::c_char,
            ) -> std::ffi::c_int;
        }
        // SAFETY: this is the signature in <nss.h>, and both strings are static and NUL-terminated.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
