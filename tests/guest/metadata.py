"""Nova's recorded metadata answers, for the guest. usage: metadata.py FOLDER MODE

A PUT of /up, /silent or /resized on port 8080 changes the mode.
"""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

folder, mode = Path(sys.argv[1]), sys.argv[2]


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Metadata(Quiet):
    def do_GET(self):
        file = folder / self.path.strip("/")
        if file.is_dir():
            file /= "index.txt"
        if mode == "silent":
            # Until the client gives up: worse for it than a refused connection.
            self.rfile.read()
        elif mode == "resized" and file.name == "instance-type":
            self.reply(200, b"m1.xlarge")
        elif file.is_file():
            self.reply(200, file.read_bytes())
        else:
            self.reply(404)


class Control(Quiet):
    def do_PUT(self):
        global mode
        mode = self.path.strip("/")
        self.reply(200 if mode in ("up", "silent", "resized") else 404)


threading.Thread(target=ThreadingHTTPServer(("192.0.2.1", 8080), Control).serve_forever, daemon=True).start()
ThreadingHTTPServer(("169.254.169.254", 80), Metadata).serve_forever()
