# What is installed beside the library and the command.
library_path = get_option('prefix') / get_option('libdir') / 'libweft.so'
installed = {'LIBRARY': library_path, 'VERSION': meson.project_version()}

# There is no Libs line: weft.h finds the library at run time.
import('pkgconfig').generate(name: 'weft', description: 'Runs pthreads on a Go-style scheduler',
  variables: {'preload': library_path}, install_dir: get_option('datadir') / 'pkgconfig')

overview_page = configure_file(input: '../../docs/man/weft.7.in', output: 'weft.7', configuration: installed,
  install_dir: get_option('mandir') / 'man7')
drop_in = configure_file(input: 'weft.conf.in', output: 'weft.conf', configuration: installed,
  install_dir: get_option('datadir') / 'doc/weft/examples')

if get_option('tools')
  command_page = custom_target('weft.1', input: '../../docs/man/weft.1.in', output: 'weft.1',
    command: [find_program('manual.py'), weft, '@INPUT@'], capture: true,
    install: true, install_dir: get_option('mandir') / 'man1')
  completion = files('completion.bash')
  install_data(completion, rename: 'weft', install_dir: get_option('datadir') / 'bash-completion/completions')
endif
