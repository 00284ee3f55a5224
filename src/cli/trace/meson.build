cli_sources += files(
  'decode/decode.c',
  'decode/elements.c',
  'decode/packets.c',
  'decode/summary.c',
  'input.c',
  'progress.c',
  'trace.c',
  'troubles.c',
)
subdir('report')
subdir('record')
