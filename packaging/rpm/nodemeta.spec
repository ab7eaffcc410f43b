# Packs the files that packaging/build has staged. It defines staged and package_version.

# The binary is finished, and may be for another architecture.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.xzdio
%global _buildhost nodemeta
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1

Name: nodemeta
Version: %{package_version}
Release: 1
Summary: Cloud identity for Kubernetes nodes
License: Apache-2.0
AutoReqProv: no
Recommends: ca-certificates

%description
nodemeta finds the identity of a VM on OpenStack, CloudStack, QingCloud, oVirt,
Proxmox VE or vSphere, and gives the kubelet its labels, addresses and
provider ID.

Installing it changes nothing until "nodemeta setup" is run.

%install
cp -a "%{staged}/usr" "%{buildroot}"
mkdir "%{buildroot}/etc"
mv "%{buildroot}/usr/share/nodemeta" "%{buildroot}/etc"

%post
# If this fails, the earlier setup stays in force.
nodemeta setup --upgrade || echo "nodemeta: the setup was not upgraded; fix that, and run: nodemeta setup" >&2

if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    # Without waiting: the agent starts after cloud-init's stage that installs packages.
    systemctl --no-block try-restart nodemeta.service || true
fi

%preun -f %{_sourcedir}/before-remove

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
fi

%files
%dir /etc/nodemeta
%config(noreplace) /etc/nodemeta/nodemeta.conf
/usr/bin/nodemeta
/usr/lib/systemd/system/nodemeta.service
/usr/share/bash-completion/completions/nodemeta
/usr/share/fish/vendor_completions.d/nodemeta.fish
/usr/share/zsh/site-functions/_nodemeta
/usr/share/man/man?/*
%dir /usr/share/doc/nodemeta
%license /usr/share/doc/nodemeta/*
