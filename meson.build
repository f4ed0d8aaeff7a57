project('weft', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.62',
  default_options: ['c_std=gnu11', 'cpp_std=c++17', 'buildtype=debugoptimized', 'warning_level=2'])

cc = meson.get_compiler('c')
root = include_directories('.')
threads = dependency('threads')
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wundef', '-Wformat=2', language: 'c')

runtime_sources = [] # runs on an M's stack, and may import nothing
hosted_sources = []  # runs as part of the program, or before activation
subdir('sched')
subdir('netpoll')
subdir('preempt')
subdir('shim')

# The runtime leaves the program's vector registers and TLS (and so its stack protector) alone.
runtime_args = ['-mgeneral-regs-only', '-fno-stack-protector', '-U_FORTIFY_SOURCE', '-fcf-protection=none',
  '-fno-strict-aliasing', '-fno-plt', '-fexceptions']
# A `rep` instruction takes longer to start than a small record takes to copy.
small_copies = 'unrolled_loop:256:noalign,libcall:-1:noalign'
runtime_args += cc.get_supported_arguments('-fno-stack-clash-protection', '-mmemcpy-strategy=' + small_copies,
  '-mmemset-strategy=' + small_copies)
if get_option('assertions')
  runtime_args += '-DWEFT_ASSERTIONS'
endif
lto = cc.get_id() == 'gcc' ? ['-flto=auto', '-ffat-lto-objects'] : []

runtime = static_library('runtime', runtime_sources, c_args: runtime_args + lto, include_directories: root,
  gnu_symbol_visibility: 'hidden', implicit_include_directories: false)
imports_checked = custom_target('imports-checked', input: runtime, output: 'imports-checked',
  command: [find_program('tools/check-imports'), '@INPUT@', '@OUTPUT@'])
libweft = shared_library('weft', hosted_sources, c_args: runtime_args + lto, include_directories: root,
  gnu_symbol_visibility: 'hidden', link_whole: runtime, dependencies: zydis,
  link_args: lto + ['-Wl,-z,now', '-Wl,-z,nodelete', '-Wl,--version-script=' + exports],
  link_depends: [exports, imports_checked], install: true)

if get_option('tools')
  subdir('tools')
endif
subdir('tools/packaging')
if get_option('tests')
  subdir('test')
endif
