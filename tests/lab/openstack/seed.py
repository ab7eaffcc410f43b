"""Create the contents of cloud.json through the public APIs, then write env and cloud.conf."""
import os
import shlex
import sys
import time

import common as c
import requests

PASSWORD, SECRET = 'fake-user-password', 'fake-application-credential-secret'
V3, COMPUTE, REGION = c.KEYSTONE + '/v3', c.NOVA + '/v2.1', c.CLOUD['region']


def call(token, method, url, body=None):
    r = requests.request(method, url, json=body, timeout=120,
                         headers={'X-Auth-Token': token, 'OpenStack-API-Version': 'compute 2.60'})
    if not r.ok:
        sys.exit(f'{method} {url}: {r.status_code} {r.text}')
    return r.json() if r.content else None


def create(token, path, kind, **fields):
    return call(token, 'POST', f'{V3}/{path}', {kind: fields})[kind]['id']


def login(user, password, project):
    domain = {'id': 'default'}
    return requests.post(V3 + '/auth/tokens', timeout=60, json={'auth': {
        'identity': {'methods': ['password'],
                     'password': {'user': {'name': user, 'domain': domain, 'password': password}}},
        'scope': {'project': {'name': project, 'domain': domain}}}}).headers['X-Subject-Token']


def wait(what, ready):
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        if ready():
            return
        time.sleep(0.4)
    sys.exit(f'gave up waiting for {what}')


def wait_status(url, status):
    def ready():
        s = call(token, 'GET', url)['server']
        if s['status'] == 'ERROR':
            sys.exit(f'{s["name"]}: {s.get("fault")}')
        return s['status'] == status and not s['OS-EXT-STS:task_state']
    wait(f'{url} to be {status}', ready)


c.wait('Keystone', V3)
admin = login('admin', c.ADMIN_PASSWORD, 'admin')
project = create(admin, 'projects', 'project', name=c.CLOUD['project'], domain_id='default')
user = create(admin, 'users', 'user', name=c.CLOUD['user'], password=PASSWORD, domain_id='default')
trustee = create(admin, 'users', 'user', name='trustee', password=PASSWORD, domain_id='default')
member = call(admin, 'GET', V3 + '/roles?name=member')['roles'][0]['id']
call(admin, 'PUT', f'{V3}/projects/{project}/users/{user}/roles/{member}')
nova = create(admin, 'services', 'service', name='nova', type='compute')
create(admin, 'regions', 'region', id='Elsewhere')
for region, interface, url in (('Elsewhere', 'public', c.NOVA + '/wrong-region/v2.1'),
                               (REGION, 'public', COMPUTE),
                               (REGION, 'internal', COMPUTE + '/%(project_id)s'),
                               (REGION, 'admin', c.NOVA)):
    create(admin, 'endpoints', 'endpoint', service_id=nova, region_id=region, interface=interface, url=url)
for name, kind, region, interface, path in (('nova_legacy', 'compute_legacy', REGION, 'public', '/v2/%(project_id)s'),
                                            ('other', 'compute', 'Elsewhere', 'admin', '/%(project_id)s')):
    service = create(admin, 'services', 'service', name=name, type=kind)
    create(admin, 'endpoints', 'endpoint', service_id=service, region_id=region, interface=interface, url=c.NOVA + path)
neutron = create(admin, 'services', 'service', name='neutron', type='network')
for interface in ('public', 'internal'):
    create(admin, 'endpoints', 'endpoint', service_id=neutron, region_id=REGION, interface=interface, url=c.NEUTRON)
token = login(c.CLOUD['user'], PASSWORD, c.CLOUD['project'])
credential = create(token, f'users/{user}/application_credentials', 'application_credential',
                    name='nodemeta', secret=SECRET)
trust = create(token, 'OS-TRUST/trusts', 'trust', trustor_user_id=user, trustee_user_id=trustee,
               project_id=project, impersonation=True, roles=[{'id': member}])

c.wait('Nova', c.NOVA)
for id, name in c.CLOUD['flavors'].items():
    call(admin, 'POST', COMPUTE + '/flavors', {'flavor': {'id': id, 'name': name, 'vcpus': 2, 'ram': 2048, 'disk': 20}})
for host, zone in c.CLOUD['hosts'].items():
    made = call(admin, 'POST', COMPUTE + '/os-aggregates', {'aggregate': {'name': host, 'availability_zone': zone}})
    call(admin, 'POST', f'{COMPUTE}/os-aggregates/{made["aggregate"]["id"]}/action', {'add_host': {'host': host}})

env = dict(OS_AUTH_URL=V3, OS_REGION_NAME=REGION, OS_USERNAME=c.CLOUD['user'], OS_PASSWORD=PASSWORD,
           OS_PROJECT_NAME=c.CLOUD['project'], OS_USER_DOMAIN_NAME='Default', OS_PROJECT_DOMAIN_NAME='Default',
           LAB_DIR=c.DIR, LAB_KEYSTONE_URL=c.KEYSTONE, LAB_COMPUTE_URL=COMPUTE, LAB_PROJECT_ID=project,
           LAB_USER_ID=user, LAB_APP_CRED_ID=credential, LAB_APP_CRED_NAME='nodemeta', LAB_APP_CRED_SECRET=SECRET,
           LAB_TRUST_ID=trust, LAB_TRUSTEE_ID=trustee, LAB_TRUSTEE_PASSWORD=PASSWORD,
           LAB_ADMIN_PASSWORD=c.ADMIN_PASSWORD, LAB_CLOUD_CONF=c.DIR + '/cloud.conf',
           LAB_FLOATING_URL=c.NEUTRON + '/floating',
           LAB_METADATA_CACHE_URL=f'http://127.0.0.1:{c.CACHE_PORT}')
for n, s in enumerate(c.CLOUD['servers'], 1):
    id = call(token, 'POST', COMPUTE + '/servers', {'server': {
        'name': s['name'], 'flavorRef': s['flavor'], 'imageRef': c.IMAGE, 'availability_zone': s['zone'],
        'networks': [{'port': c.stable_id('port', p['mac'])} for p in s['ports']], 'config_drive': True,
        'adminPass': 'fake-root-password', 'metadata': s.get('metadata', {}), 'tags': s.get('tags', []),
    }})['server']['id']
    url, later = f'{COMPUTE}/servers/{id}', s.get('later', {})
    c.write(f'server-{n}', f'{id} {project} {s["ports"][0]["ips"][0]}')
    wait_status(url, 'ACTIVE')
    for p in s['ports']:
        if 'floating' in p:  # the event Neutron sends when a floating address is attached
            call(admin, 'POST', COMPUTE + '/os-server-external-events', {'events': [
                {'name': 'network-changed', 'server_uuid': id, 'tag': c.stable_id('port', p['mac'])}]})
            wait('the floating address', lambda p=p, url=url: p['floating'] in str(call(token, 'GET', url)))
    if 'resize' in later:
        call(token, 'POST', url + '/action', {'resize': {'flavorRef': later['resize']}})
        wait_status(url, 'VERIFY_RESIZE')
        call(token, 'POST', url + '/action', {'confirmResize': None})
        wait_status(url, 'ACTIVE')
    if 'update' in later:
        call(token, 'PUT', url, {'server': later['update']})
    if later.get('stop'):
        call(token, 'POST', url + '/action', {'os-stop': None})
        wait_status(url, 'SHUTOFF')
    env |= {f'LAB_SERVER{n}_ID': id, f'LAB_SERVER{n}_NAME': call(token, 'GET', url)['server']['name'],
            f'LAB_SERVER{n}_METADATA_URL': f'http://127.0.0.1:{c.metadata_port(n)}',
            f'LAB_SERVER{n}_ISO': f'{c.DIR}/drives/{id}.iso', f'LAB_SERVER{n}_VFAT': f'{c.DIR}/drives/{id}.vfat'}

if os.environ.get('LAB_METADATA_PROXY'):
    wait("Neutron's metadata agent", lambda: os.path.exists(c.NEUTRON_SOCKET))

c.write('cloud.conf', f'[Global]\nauth-url = {V3}\nregion = {REGION}\n'
        f'application-credential-id = {credential}\napplication-credential-secret = {SECRET}\n')
c.write('env', ''.join(f'export {k}={shlex.quote(v)}\n' for k, v in env.items()))
