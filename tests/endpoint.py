"""A scripted OpenAI-compatible endpoint on loopback, for faults."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """It first answers with the `statuses`, then with the deltas and finish reasons of `script`. An empty script is an
    error that repeats the key."""

    def do_POST(self):
        server = self.server
        server.asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        status = server.statuses.pop(0) if server.statuses else 200
        self.send_response(status)
        self.end_headers()
        if status != 200:
            self.wfile.write(json.dumps({"error": {"message": "no"}}).encode())
            return
        try:
            while server.endless:
                self.say({"content": "."}, None)
                time.sleep(0.02)
            for delta, reason in server.script:
                self.say(delta, reason)
        except OSError:
            server.hung_up.set()
        if not server.script:
            self.event({"error": {"message": f"bad key {self.headers['Authorization']}"}})

    def say(self, delta, reason):
        self.event({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

    def event(self, data):
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def log_message(self, *_):
        pass


@contextmanager
def scripted_endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.statuses, server.script = [], [], [({"content": "a"}, "stop")]
        server.endless, server.hung_up, server.url = (
            False,
            threading.Event(),
            f"http://127.0.0.1:{server.server_port}/v1",
        )
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.endless = False
        server.shutdown()
