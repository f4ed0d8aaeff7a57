# The subcommands that inspect a process.
weft_sources += files('capture.c', 'core.c', 'doctor.c', 'groups.c', 'machine_x86_64.c', 'metrics.c',
  'metrics_print.c', 'objects.c', 'pause.c', 'process.c', 'ps.c', 'snapshot.c', 'stacks.c', 'stat.c', 'target.c',
  'timeline.c', 'top.c', 'trace.c', 'unwind.c', 'words.c')

# libstdc++ is here for its demangler.
weft_dependencies += [threads, dependency('libdw'), dependency('libelf'), dependency('libunwind-generic'),
  dependency('ncursesw'), cc.find_library('stdc++')]
