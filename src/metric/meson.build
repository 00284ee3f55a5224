library_sources += files(
  'evaluate.c',
  'metric.c',
  'names.c',
  'parse.c',
)
