"""Real neutron-metadata-agent, behind haproxy with the config that Neutron writes for a network.

Stand-in: the ports come from cloud.json, not by RPC from a Neutron server.
"""
import importlib
import os
import pathlib
import subprocess
import sys

import common as c

importlib.import_module('neutron.cmd.eventlet')  # patches the standard library, so it goes before Neutron's others
agent = importlib.import_module('neutron.agent.metadata.agent')
driver = importlib.import_module('neutron.agent.metadata.driver')


def get_ports(self, context, filters):
    ports = []
    for n, server in enumerate(c.CLOUD['servers'], 1):
        for port in server['ports']:
            if (c.stable_id('network', port['network']) in filters['network_id']
                    and filters['fixed_ips']['ip_address'][0] in port['ips']):
                instance, project, _ = pathlib.Path(f'{c.DIR}/server-{n}').read_text().split()
                ports.append({'device_id': instance, 'tenant_id': project})
    return ports


def start_haproxy():
    host, port = os.environ['LAB_METADATA_PROXY'].rsplit(':', 1)
    network = c.stable_id('network', c.CLOUD['servers'][0]['ports'][0]['network'])
    haproxy = driver.HaproxyConfigurator(network, None, c.NEUTRON_SOCKET, host, port, os.getuid(), os.getgid(),
                                         c.DIR, f'{c.DIR}/haproxy.pidfile')
    haproxy.create_config_file()
    config = pathlib.Path(haproxy.cfg_path)
    config.write_text(config.read_text().replace('/dev/log', 'stdout'))
    with open(f'{c.DIR}/haproxy.log', 'a') as log:
        # In the foreground it stays in our process group, which `down` ends.
        subprocess.Popen(['haproxy', '-db', '-f', config], stdout=log, stderr=log)


def run(self, _run=agent.UnixDomainMetadataProxy.run):
    start_haproxy()  # not earlier, since Neutron's settings must have been read
    _run(self)


agent.MetadataPluginAPI.get_ports, agent.UnixDomainMetadataProxy.run = get_ports, run
sys.argv[1:] = ['--config-file', c.write('neutron.conf', f'''[DEFAULT]
use_stderr = true
state_path = {c.DIR}
transport_url = fake:/
metadata_proxy_socket = {c.NEUTRON_SOCKET}
metadata_proxy_shared_secret = {c.PROXY_SECRET}
metadata_workers = 0
nova_metadata_host = 127.0.0.1
nova_metadata_port = {c.NOVA_METADATA_PORT}
[agent]
report_interval = 0
''')]
importlib.import_module('neutron.cmd.eventlet.agents.metadata').main()
