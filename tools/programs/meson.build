# Plain pthread programs that know nothing of Weft.
echo_server = executable('echo-server', 'echo_server.c', dependencies: threads, install: true, install_dir: libexec)
