#!/bin/bash
# CPython's ThreadingHTTPServer: one thread per connection, all sharing the GIL.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
need python3
choose_port
peer www
cat >server.py <<'PY'
import http.server, os, signal, sys

class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024

signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
os.chdir("www")
Server(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
PY

serve $PYTHON server.py
client <<<'import peer; peer.exercise_http()'
idle_connection
stop 0
pass
