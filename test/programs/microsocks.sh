#!/bin/bash
# microsocks: SOCKS5 proxy, one small-stack thread per connection.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
need microsocks
backend
choose_port

serve microsocks -i 127.0.0.1 -p "$PORT"
client <<'PY'
from peer import *

def tunnel():
    sock = connect()
    sock.sendall(b"\5\1\0")
    expect(receive(sock, 2), b"\5\0")
    sock.sendall(b"\5\1\0\1" + socket.inet_aton("127.0.0.1") + int(os.environ["BACKEND"]).to_bytes(2, "big"))
    expect(receive(sock, 10)[:2], b"\5\0")
    return sock

exercise_http(tunnel)
PY
idle_connection
stop 143 # no SIGTERM handler
pass
