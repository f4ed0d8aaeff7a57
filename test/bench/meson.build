harness = declare_dependency(
  link_with: static_library('harness', 'harness.c', 'loopback.c', include_directories: root),
  include_directories: root)

bench_programs = [
  executable('workloads',
    'programs/connections.c', 'programs/contention.c', 'programs/crowd.c', 'programs/handover.c',
    'programs/main.c', 'programs/parity.c', 'programs/processes.c', 'programs/standard.cpp',
    'programs/timers.c', 'programs/workloads.c',
    dependencies: [harness, threads, dependency('openmp')]),
  executable('small-program', 'programs/small_program.c', dependencies: threads),
  executable('epoll-echo', 'peers/epoll_echo.c', dependencies: harness),
  executable('socks-load', 'servers/socks_load.c', dependencies: harness),
]

# The runner shows a peer that was not built as skipped. It builds the Go peer itself.
state_threads = cc.find_library('st', has_headers: 'st.h', required: false)
if state_threads.found()
  bench_programs += executable('state-threads', 'peers/state_threads.c', dependencies: [harness, state_threads])
endif
boost_fiber = dependency('boost', modules: ['fiber', 'context'], required: false)
if boost_fiber.found()
  bench_programs += executable('boost-fiber', 'peers/boost_fiber.cpp', dependencies: [harness, boost_fiber])
endif

microhttpd = dependency('libmicrohttpd', required: false)
if microhttpd.found()
  executable('microhttpd', 'servers/microhttpd.c', dependencies: [harness, microhttpd])
endif

benchmark('table', find_program('run'), args: ['--build', meson.project_build_root()],
  depends: [libweft, weft, echo_server, bench_programs], timeout: 1800, verbose: true)
