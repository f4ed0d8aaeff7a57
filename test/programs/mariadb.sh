#!/bin/bash
# MariaDB: one thread per connection; concurrent InnoDB transactions, then KILL QUERY.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
need mariadb-server-core mariadb-client-core
choose_port
mkdir data && chown nobody data

serve mariadbd --no-defaults --user=nobody --datadir="$WORK/data" --socket="$WORK/data/socket" \
    --bind-address=127.0.0.1 --port="$PORT" --skip-grant-tables --skip-name-resolve \
    --max-connections=$((CONNECTIONS + 20)) --table-open-cache=200 --table-open-cache-instances=1 \
    --innodb-buffer-pool-size=32M --innodb-log-file-size=8M
client <<'PY'
import struct
from peer import *

def send(sock, sequence, body):
    sock.sendall(struct.pack("<I", len(body) | sequence << 24) + body)

def packet(sock):
    body = receive(sock, int.from_bytes(receive(sock, 4)[:3], "little"))
    if body[0] == 0xFF:
        raise RuntimeError(body[9:].decode())
    return body

def begin(i):
    sock = connect()
    packet(sock)
    send(sock, 1, struct.pack("<IIB23x", 0x8200, 1 << 24, 8) + b"root\0\0")
    packet(sock)
    return sock

def result(sock):
    """The value of a one-row, one-column result, or None for a plain OK."""
    if packet(sock)[0]:
        column, eof, row, eof = (packet(sock) for _ in range(4))
        return row[1:].decode()

def query(sock, sql):
    send(sock, 0, b"\3" + sql.encode())
    return result(sock)

def work(i, sock):
    for n in range(ROUNDS):
        query(sock, "BEGIN")
        query(sock, f"INSERT INTO t.log VALUES ({i}, {n})")
        query(sock, f"UPDATE t.total SET n = n + 1 WHERE id = {i % 2}")  # contended row locks
        query(sock, "COMMIT")
    expect(query(sock, f"SELECT COUNT(*) FROM t.log WHERE client = {i}"), str(ROUNDS))
    send(sock, 0, b"\1")
    sock.close()

admin = begin(0)
query(admin, "CREATE DATABASE t")
query(admin, "CREATE TABLE t.log (client INT, n INT, PRIMARY KEY (client, n))")
query(admin, "CREATE TABLE t.total (id INT PRIMARY KEY, n INT)")
query(admin, "INSERT INTO t.total VALUES (0, 0), (1, 0)")
exercise(begin, work)
expect(query(admin, "SELECT SUM(n) FROM t.total"), str((CONNECTIONS + 1) * ROUNDS))

sleeper = begin(0)
victim = query(sleeper, "SELECT CONNECTION_ID()")
send(sleeper, 0, b"\3SELECT SLEEP(60)")
time.sleep(0.3)
query(admin, "KILL QUERY " + victim)
try:
    expect(result(sleeper), "1")
except RuntimeError as error:
    expect(str(error), "Query execution was interrupted")
PY
idle_connection
stop 0
grep -q 'Shutdown complete' server.log || fail "unclean shutdown"
pass
