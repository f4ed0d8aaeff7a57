# Zydis ships no pkg-config file.
zydis = cc.find_library('Zydis', has_headers: ['Zydis/Zydis.h'])
patch_sources = files()
