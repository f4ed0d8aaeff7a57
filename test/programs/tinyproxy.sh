#!/bin/bash
# tinyproxy: HTTP proxy, one thread per connection, one request per connection.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
need tinyproxy-bin
backend
choose_port
cat >tinyproxy.conf <<CONF
Listen 127.0.0.1
Port $PORT
Allow 127.0.0.1
ConnectPort $BACKEND
MaxClients $((CONNECTIONS + 20))
Timeout 60
LogLevel Warning
CONF

serve tinyproxy -d -c tinyproxy.conf
client <<'PY'
from peer import *
origin = "127.0.0.1:" + os.environ["BACKEND"]

def tunnel():
    sock = connect()
    sock.sendall(f"CONNECT {origin} HTTP/1.1\r\n\r\n".encode())
    response = http.client.HTTPResponse(sock)
    response.begin()
    expect(response.status, 200)
    return sock

exercise_http(host=origin, prefix="http://" + origin, rounds=1)
exercise_http(tunnel)
PY
idle_connection
stop 0
pass
