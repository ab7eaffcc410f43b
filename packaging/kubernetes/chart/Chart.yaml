apiVersion: v2
name: nodemeta
description: Keeps each Node's labels, provider ID and addresses up to date on OpenStack, CloudStack, QingCloud, oVirt, Proxmox VE and vSphere
type: application
version: 0.3.0
appVersion: "0.3.0"
keywords: [openstack, cloudstack, qingcloud, ovirt, proxmox, vsphere, node-labels]
