# Plain pthread programs that know nothing of Weft.
echo_server = executable('echo-server', 'echo_server.c', dependencies: threads, install: true, install_dir: libexec)

probe_support = static_library('probe', 'probe.c', include_directories: root)
probes = []
foreach name : ['threads_count', 'pthread_limit', 'pthread_cost', 'ctx_switch', 'preempt', 'handoff']
  probes += executable(name, name + '.c', link_with: probe_support, include_directories: root,
    dependencies: threads, install: true, install_dir: libexec)
endforeach
