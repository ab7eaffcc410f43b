//! The instance type, spelled as vSphere's cloud controller spells it.

pub fn name(cpus: u64, memory_mib: u64, guest_id: &str) -> String {
    format!("vsphere-vm.cpu-{cpus}.mem-{}gb.os-{}", memory_mib / 1024, operating_system(guest_id))
}

/// That controller calls every id that it does not list `unknown`, as most newer ones are. Existing Nodes have that
/// label, so it stays. Its names for systems other than Linux are left out, since those run no nodemeta.
fn operating_system(guest_id: &str) -> &str {
    const BOTH_WIDTHS: &str = "asianux3 asianux4 centos6 centos7 debian4 debian5 debian6 debian7 debian8 debian9 \
        debian10 fedora mandriva opensuse oracleLinux oracleLinux6 oracleLinux7 rhel3 rhel4 rhel5 rhel6 rhel7 \
        sles10 sles11 sles12 suse ubuntu";
    const ONLY_64_BITS: &str = "asianux5 asianux7 coreos rhel8 rhel9 rhel10";
    const WHOLE_NAMES: &str = "centos centos64 mandrake nld9 oes rhel2 sjds sles sles64";

    let among = |names: &str, name: &str| names.split(' ').any(|known| known == name);
    let whole = guest_id.strip_suffix("Guest").unwrap_or_default();
    let family = whole.strip_suffix("_64").or(whole.strip_suffix("64")).unwrap_or(whole);
    match family {
        _ if among(WHOLE_NAMES, whole) => whole,
        _ if among(BOTH_WIDTHS, family) || (family != whole && among(ONLY_64_BITS, family)) => family,
        "genericLinux" | "otherLinux" | "other24xLinux" | "other26xLinux" | "other3xLinux" => "linux",
        "vmwarePhoton" => "photon",
        "redhat" => "rhel",
        "turboLinux" => "turbolinux",
        _ if matches!(guest_id, "otherGuest" | "otherGuest64") => "other",
        _ => "unknown",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_is_the_cloud_controllers() {
        assert_eq!(name(2, 4096, "ubuntu64Guest"), "vsphere-vm.cpu-2.mem-4gb.os-ubuntu");
        assert_eq!(name(1, 2047, ""), "vsphere-vm.cpu-1.mem-1gb.os-unknown");
        for (guest_id, system) in [
            ("rhel9_64Guest", "rhel9"),
            ("rhel7Guest", "rhel7"),
            ("debian10_64Guest", "debian10"),
            ("debian11_64Guest", "unknown"),
            ("centos64Guest", "centos64"),
            ("centos8_64Guest", "unknown"),
            ("sles64Guest", "sles64"),
            ("sles15_64Guest", "unknown"),
            ("oracleLinux64Guest", "oracleLinux"),
            ("coreos64Guest", "coreos"),
            ("vmwarePhoton64Guest", "photon"),
            ("other3xLinux64Guest", "linux"),
            ("other5xLinux64Guest", "unknown"),
            ("otherGuest64", "other"),
            ("rockylinux_64Guest", "unknown"),
        ] {
            assert_eq!(operating_system(guest_id), system, "{guest_id}");
        }
    }
}
