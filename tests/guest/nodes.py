"""Answers the guest's questions about Nodes, since curl and jq would take its one emulated core from the kubelet.

usage: nodes.py KUBE_LAB ADMIN_PEM

A question is `node` or `created`, a Node's name and a jq filter, each ended by a NUL. The answer is a line with the
exit status, and then the output.
"""

import json
import socketserver
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path

lab = Path(sys.argv[1])
tls = ssl.create_default_context(cafile=lab / "ca.crt")
tls.load_cert_chain(sys.argv[2])
api = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))


def node(name):
    with api.open(f"https://192.0.2.1:16443/api/v1/nodes/{name}", timeout=30) as reply:
        return json.load(reply)


def created(name):
    """The request that made the Node as it is now, and never one of an earlier Node with its name."""
    *lines, _unfinished = (lab / "audit.jsonl").read_text().split("\n")
    for event in map(json.loads, reversed(lines)):
        is_about_it = event["verb"] in ("create", "delete") and event["objectRef"].get("name") == name
        if is_about_it and event["responseStatus"]["code"] < 300:
            if event["verb"] == "create" and event["userAgent"].startswith("kubelet"):
                return event["requestObject"]
            break
    raise LookupError(f"no kubelet has created the Node {name}")


class Question(socketserver.StreamRequestHandler):
    def word(self):
        return b"".join(iter(lambda: self.rfile.read(1).strip(b"\0"), b"")).decode()

    def handle(self):
        read, name, jq_filter = {"node": node, "created": created}[self.word()], self.word(), self.word()
        try:
            found = json.dumps(read(name))
        except (OSError, LookupError) as error:
            self.wfile.write(f"1\n{error}\n".encode())
            return
        jq = subprocess.run(["jq", "-rc", jq_filter], input=found, capture_output=True, text=True, check=False)
        self.wfile.write(f"{jq.returncode}\n{jq.stdout}{jq.stderr}".encode())


socketserver.ThreadingTCPServer(("192.0.2.1", 8081), Question).serve_forever()
