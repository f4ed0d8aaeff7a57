subdir('patch')

hosted_sources += patch_sources + files('activate.c', 'api.c', 'direct.c', 'dlopen_x86_64.S', 'interpose.c',
  'next.c', 'shared_lock.c', 'survey.c')
runtime_sources += files(
  'blocks.c', 'children.c', 'condvar.c', 'cpu_clock.c', 'descriptor.c', 'descriptor_calls.c', 'entry.c', 'futex.c',
  'futex2.c', 'futex_pi.c', 'futex_queue.c', 'io.c', 'kernel.c', 'mappings.c', 'memory.c', 'pin.c', 'poll.c',
  'prctl.c', 'process.c', 'procfs.c', 'request.c', 'rest.c', 'seccomp.c', 'signal_action.c', 'signal_deliver.c',
  'signal_frame_x86_64.c', 'signal_mask.c', 'signal_queue.c', 'signal_route.c', 'signal_send.c', 'sleep.c',
  'socket.c', 'state.c', 'stream.c', 'thread.c', 'transfer.c',
)
exports = meson.current_source_dir() / 'exports.map'

install_headers('weft.h')
