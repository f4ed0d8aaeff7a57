plugin = shared_module('plugin', 'plugin.c')
static_tls_plugin = shared_module('static_tls_plugin', 'plugin.c', c_args: '-ftls-model=initial-exec')

behaviour = declare_dependency(
  compile_args: [
    '-Wno-unused-parameter', # callbacks ignore most of theirs
    '-DPLUGIN="@0@"'.format(plugin.full_path()),
    '-DSTATIC_TLS_PLUGIN="@0@"'.format(static_tls_plugin.full_path()),
  ],
  link_args: '-Wl,-z,now', # lazy binding needs more stack than some tests leave
  link_with: static_library('tables', 'calls.c', 'routes.c', dependencies: support),
  dependencies: support)
loaded = [libweft, plugin, static_tls_plugin]

# Each run is a name, an executable, and a library to preload beside Weft or ''.
runs = []
foreach source : [
  'activation.c',
  'allocators.c',
  'bad_pointers.c',
  'blocking.c',
  'cancellation.cc',
  'exhaustion.c',
  'futexes.c',
  'io_close.c',
  'io_poll.c',
  'io_sockets.c',
  'io_streams.c',
  'locks.c',
  'processes.c',
  'registers_x86_64.c',
  'signal_handlers.c',
  'signal_routing.c',
  'signal_timers.c',
  'sleeps.c',
  'stacks.c',
  'thread_ids.c',
  'thread_state.c',
  'threads.c',
]
  name = source.split('.')[0]
  program = executable(name, source, dependencies: behaviour)
  runs += [[name, program, '']]
  if name == 'allocators'
    runs += [['jemalloc', program, 'libjemalloc.so.2'], ['tcmalloc', program, 'libtcmalloc_minimal.so.4']]
  endif
endforeach

# Native threads are the specification: everything runs natively, and preloaded at each GOMAXPROCS.
foreach run : runs
  native = run[2] == '' ? {} : {'LD_PRELOAD': run[2], 'ALLOCATOR': run[2]}
  both = {'LD_PRELOAD': ' '.join(preloaded['LD_PRELOAD'], run[2]).strip()}
  test(run[0] + '-native', run[1], suite: 'native', timeout: 600, depends: loaded, env: native)
  foreach procs : ['1', '2', '8']
    test(run[0] + '-procs' + procs, run[1], suite: 'preloaded', timeout: 600, depends: loaded,
      env: native + preloaded + both + {'GOMAXPROCS': procs})
  endforeach
endforeach
