# The weft command checks settings with the library's own table.
settings_source = files('settings.c')

runtime_sources += settings_source
