"""A load balancer's TLS in front of Keystone and Nova, or of one API named twice. Prints its port.

usage: tls_front.py KEYSTONE_URL COMPUTE_URL optional|required, in the folder of the certificates
"""
import http.client
import http.server
import ssl
import sys
from urllib.parse import urlsplit

KEYSTONE, NOVA = (urlsplit(url).netloc for url in sys.argv[1:3])


class Relay(http.server.BaseHTTPRequestHandler):
    def relay(self):
        upstream = http.client.HTTPConnection(KEYSTONE if self.path.startswith('/v3') else NOVA)
        sent = self.rfile.read(int(self.headers.get('Content-Length', 0)))
        upstream.request(self.command, self.path, sent, dict(self.headers))
        reply = upstream.getresponse()
        # The catalog must lead back here.
        body = reply.read().replace(f'http://{NOVA}'.encode(), f'https://127.0.0.1:{server.server_port}'.encode())
        self.send_response(reply.status)
        self.send_header('X-Subject-Token', reply.getheader('X-Subject-Token', ''))
        self.send_header('Content-Length', len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = relay


class Server(http.server.ThreadingHTTPServer):
    def finish_request(self, request, address):
        # A second handle outlives a failed handshake, whose alert a reset would otherwise overtake.
        with request.dup() as plain:
            try:
                Relay(tls.wrap_socket(request, server_side=True), address, self)
            except ssl.SSLError:
                while plain.recv(4096):
                    pass


tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile='ca.crt')
tls.load_cert_chain('server.crt', 'server.key')
tls.verify_mode = ssl.CERT_REQUIRED if sys.argv[3] == 'required' else ssl.CERT_OPTIONAL
server = Server(('127.0.0.1', 0), Relay)
print(server.server_port, flush=True)
server.serve_forever()
