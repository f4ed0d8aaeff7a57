faulty_server = executable('faulty-server', 'faulty_server.c', dependencies: threads)
static_program = executable('static-program', 'static_program.c', link_args: '-static')
shell = declare_dependency(
  link_with: static_library('shell', 'shell.c', 'output.c', dependencies: [support, jansson]),
  dependencies: [support, jansson])
command_environment = {
  'WEFT_COMMAND': weft.full_path(),
  'LIBRARY': libweft.full_path(),
  'ECHO': echo_server.full_path(),
  'FAULTY': faulty_server.full_path(),
  'STATIC': static_program.full_path(),
  'SAVED': meson.current_source_dir() / 'result-v1.json',
  'BUILD': meson.project_build_root(),
  'SOURCE': meson.project_source_root(),
}

foreach name : ['run', 'install', 'load', 'ab', 'report', 'probe', 'connections', 'statistics']
  test(name,
    executable(name + '_test', name + '_test.c', name == 'statistics' ? statistics_source : [],
      dependencies: [shell, libm]),
    env: command_environment, suite: 'command', timeout: 900, is_parallel: name != 'connections',
    depends: [weft, libweft, echo_server, faulty_server, static_program, probes])
endforeach
