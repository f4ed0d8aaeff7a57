# The command finds its files relative to itself, so an installed tree can be moved.
bindir = get_option('prefix') / get_option('bindir')
libexec = get_option('libexecdir') / 'weft'
weft_args = ['-DWEFT_VERSION="@0@"'.format(meson.project_version())]
foreach name, directory : {'LIBDIR': get_option('libdir'), 'LIBEXECDIR': libexec}
  relative = run_command('realpath', '-ms', '--relative-to', bindir, get_option('prefix') / directory, check: true)
  weft_args += '-DWEFT_@0@="@1@"'.format(name, relative.stdout().strip())
endforeach

weft_sources = files('cli.c', 'executable.c', 'locate.c', 'main.c', 'preload.c', 'probe.c',
  'run.c', 'table.c', 'text.c')
weft_sources += files('load/command.c', 'load/exchange.c', 'load/histogram.c', 'load/load.c', 'load/options.c',
  'load/worker.c')
statistics_source = files('measure/statistics.c')
weft_sources += statistics_source + files('measure/child.c', 'measure/limit.c', 'measure/metric.c',
  'measure/output.c', 'measure/procfs.c', 'measure/usage.c', 'measure/watch.c')
weft_sources += files('ab/command.c', 'ab/extract.c', 'ab/html.c', 'ab/json.c', 'ab/plot.c', 'ab/result.c',
  'ab/rounds.c', 'ab/save.c', 'ab/server.c', 'ab/text.c', 'ab/trial.c', 'ab/verdict.c')
jansson = dependency('jansson')
libm = cc.find_library('m')
weft_dependencies = [jansson, libm, cc.find_library('http_parser', has_headers: 'http_parser.h')]

subdir('programs')

subdir('inspect')
subdir('gdb')

weft = executable('weft', weft_sources, settings_source, c_args: weft_args, dependencies: weft_dependencies,
  include_directories: root, install: true)
