# Callbacks ignore most of their parameters.
lenient = ['-Wno-unused-parameter']
calls = static_library('calls', 'calls.c', dependencies: support)

# Native threads are the specification: each of these runs natively, and preloaded at each GOMAXPROCS.
foreach source : [
  'blocking.c',
  'signal_handlers.c',
  'signal_routing.c',
  'signal_timers.c',
]
  name = source.split('.')[0]
  program = executable(name, source, c_args: lenient, link_with: calls, dependencies: support)
  test(name + '-native', program, suite: 'native', timeout: 300)
  foreach procs : ['1', '2', '8']
    test(name + '-procs' + procs, program, suite: 'preloaded', timeout: 300, depends: libweft,
      env: preloaded + {'GOMAXPROCS': procs})
  endforeach
endforeach
