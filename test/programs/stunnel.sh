#!/bin/bash
# stunnel: TLS terminator, one thread per connection.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
need stunnel4 openssl
backend
choose_port
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost \
    -keyout key.pem -out cert.pem 2>openssl.log || fail "cannot make a certificate"
cat >stunnel.conf <<CONF
foreground = yes
syslog = no
debug = warning
[web]
accept = 127.0.0.1:$PORT
connect = 127.0.0.1:$BACKEND
cert = cert.pem
key = key.pem
CONF

serve stunnel4 stunnel.conf
client <<'PY'
import ssl
from peer import *
tls = ssl.create_default_context(cafile="cert.pem")
exercise_http(lambda: tls.wrap_socket(connect(), server_hostname="localhost"))
PY
# stunnel 5.68 can crash if SIGTERM arrives while connections are closing, so let them drain.
while grep -qE "0100007F:$(printf %04X "$PORT") [0-9A-F:]+ 0[18] " /proc/net/tcp; do tick "draining"; done
idle_connection
stop 0
pass
