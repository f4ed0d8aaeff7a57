# Zydis ships no pkg-config file.
zydis = cc.find_library('Zydis', has_headers: ['Zydis/Zydis.h'])
patch_sources = files(
  'decode_x86_64.c',
  'encode_x86_64.c',
  'image.c',
  'patch.c',
  'plan.c',
  'registry.c',
  'stubs.c',
  'unwind.c',
  'vector.c',
)
