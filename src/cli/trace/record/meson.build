cli_sources += files('flags.c', 'record.c')
