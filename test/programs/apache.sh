#!/bin/bash
# Apache httpd, worker MPM: a forked child whose pool gives each connection one thread.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
need apache2-bin
choose_port
peer www
POOL=$((CONNECTIONS + 20))
cat >httpd.conf <<CONF
LoadModule mpm_worker_module /usr/lib/apache2/modules/mod_mpm_worker.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
ServerName localhost
Listen 127.0.0.1:$PORT
User nobody
Group nogroup
PidFile httpd.pid
DefaultRuntimeDir .
ErrorLog error.log
DocumentRoot www
KeepAliveTimeout 60
ServerLimit 1
StartServers 1
ThreadLimit $POOL
ThreadsPerChild $POOL
MaxRequestWorkers $POOL
MinSpareThreads 1
MaxSpareThreads $((POOL * 2))
CONF

serve apache2 -d "$WORK" -f httpd.conf -DFOREGROUND
follow_child
client <<<'import peer; peer.exercise_http()'
idle_connection
stop 0
! grep -E 'exit signal|still did not exit' error.log || fail "the child crashed or had to be killed"
pass
