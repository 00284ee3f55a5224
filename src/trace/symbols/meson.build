# Only their headers: the libraries themselves are loaded on first need.
if cc.has_header('gelf.h') and cc.has_header('elfutils/libdw.h')
  library_sources += files('files.c', 'functions.c', 'lines.c', 'symbols.c')
else
  library_sources += files('absent.c')
endif
