# Programs that check what threads can observe, natively and under Weft.
quiet = ['-Wno-unused-parameter'] # callbacks ignore most of theirs
plugin = shared_module('plugin', 'plugin.c')
static_tls_plugin = shared_module('static_tls_plugin', 'plugin.c', c_args: '-ftls-model=initial-exec')

behaviour = declare_dependency(
  compile_args: quiet + [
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
  'call_sites_x86_64.c',
  'cancellation.cc',
  'condvars.c',
  'core_x86_64.c',
  'coroutines.c',
  'cxx_library.cc',
  'echo.c',
  'exhaustion.c',
  'futexes.c',
  'io_close.c',
  'io_connections.c',
  'io_datagrams.c',
  'io_fast_streams.c',
  'io_poll.c',
  'io_sockets.c',
  'io_special.c',
  'io_streams.c',
  'io_table.c',
  'job_control.c',
  'locks.c',
  'mapped_blocks.c',
  'page_faults.c',
  'processes.c',
  'registers_x86_64.c',
  'seccomp.c',
  'signal_apart.c',
  'signal_faults_x86_64.c',
  'signal_handlers.c',
  'signal_routing.c',
  'signal_timers.c',
  'signal_waits.c',
  'sleeps.c',
  'stacks.c',
  'thread_cpu_time.c',
  'thread_ids.c',
  'thread_scheduling.c',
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
interposer = shared_library('interposer', 'interposer.c')
runs += [['interposed', executable('interposed', 'interposed.c', dependencies: behaviour, link_with: interposer), '']]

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

# The rest only make sense under Weft. They start these programs, which know nothing of it.
subject = executable('subject', 'subject.c', c_args: quiet, dependencies: threads)
early_thread = shared_module('early_thread', 'early_thread.c', dependencies: threads)
subjects = [subject, early_thread]
foreach sanitizer : ['address', 'thread']
  subjects += executable('subject_' + sanitizer, 'subject.c', dependencies: threads,
    c_args: quiet + ['-fsanitize=' + sanitizer], link_args: '-fsanitize=' + sanitizer)
endforeach
go = find_program('go', required: false)
if go.found()
  subjects += custom_target('subject_go', input: 'subject.go', output: 'subject_go', build_by_default: true,
    command: [go, 'build', '-o', '@OUTPUT@', '@INPUT@'],
    env: {'CGO_ENABLED': '1', 'GO111MODULE': 'off', 'GOCACHE': meson.current_build_dir() / 'go-cache'})
endif

paths = ['-DSUBJECT="@0@"'.format(subject.full_path()), '-DEARLY_THREAD="@0@"'.format(early_thread.full_path())]
under_weft = declare_dependency(compile_args: paths, dependencies: behaviour,
  link_with: static_library('under_weft', 'few_threads.c', 'launch.c', c_args: paths, dependencies: support))

foreach name, settings : {'weft_scheduler': ['1', '2', '8'], 'weft_settings': ['2'], 'weft_stand_down': ['2']}
  program = executable(name, name + '.c', dependencies: under_weft)
  foreach procs : settings
    test(name + '-procs' + procs, program, suite: 'preloaded', timeout: 600, depends: loaded + subjects,
      env: preloaded + {'GOMAXPROCS': procs})
  endforeach
endforeach

# This takes up to 14 GB and 10,000 process ids; `--no-suite capacity` leaves it out.
test('weft_capacity', executable('weft_capacity', 'weft_capacity.c', dependencies: under_weft),
  suite: ['preloaded', 'capacity'], timeout: 1500, is_parallel: false, depends: libweft,
  env: preloaded + {'GOMAXPROCS': '2'})
