project('weft', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'cpp_std=c++17', 'buildtype=debugoptimized', 'warning_level=2'])

cc = meson.get_compiler('c')
root = include_directories('.')
threads = dependency('threads')
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wundef', '-Wformat=2', language: 'c')

runtime_sources = []
subdir('sched')
subdir('shim')

libweft = shared_library('weft', runtime_sources, include_directories: root, install: true)

if get_option('tools')
  subdir('tools')
endif
if get_option('tests')
  subdir('test')
endif
