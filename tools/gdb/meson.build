# The gdb script, with the records' layout filled in.
embed_layout = executable('embed-layout', 'embed_layout.c', include_directories: root)

# gdb looks for a library's script under its auto-load directory, by the library's full path.
library_directory = get_option('prefix') / get_option('libdir')
gdb_script = custom_target('libweft.so-gdb.py', input: 'weft_gdb.py', output: 'libweft.so-gdb.py',
  command: embed_layout, feed: true, capture: true, build_by_default: true,
  install: true, install_dir: get_option('datadir') / 'gdb/auto-load' + library_directory)

# It also looks beside the library.
run_command('ln', '-sfr', gdb_script.full_path(), meson.project_build_root(), check: true)
