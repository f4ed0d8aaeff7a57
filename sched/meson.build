# The weft command checks settings with the library's own table.
settings_source = files('settings.c')

runtime_sources += settings_source
lock_source = files('os/lock.c')
runtime_sources += lock_source
