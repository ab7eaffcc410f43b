"""Asks for a server through openstacksdk, once for each set-up. Prints the URL reached and its status, or why none was.

usage: sdk.py SERVER_ID FILE, where FILE is a JSON list of environments. Each one's HOME is also its working folder.
"""
import importlib
import json
import os
import sys
import warnings

import openstack.config.loader
import openstack.connection


def ask(environment):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(environment['HOME'])
    # It finds its folders on import.
    loader = importlib.reload(openstack.config.loader)
    try:
        connection = openstack.connection.Connection(config=loader.OpenStackConfig().get_one())
        reply = connection.compute.get(f'/servers/{sys.argv[1]}', raise_exc=False)
        return f'{reply.url}: {reply.status_code}'
    except Exception as error:
        return f'refused: {error!r}'


warnings.simplefilter('ignore')
with open(sys.argv[2]) as file:
    environments = json.load(file)
print(json.dumps([ask(environment) for environment in environments]))
