library_sources += files(
  'code/blocks.c',
  'code/elf.c',
  'code/images.c',
  'code/instructions.c',
  'code/spaces.c',
  'code/walker.c',
  'container/ini.c',
  'container/input.c',
  'container/perf_buffers.c',
  'container/perf_file.c',
  'container/perf_records.c',
  'container/perf_tasks.c',
  'container/snapshot.c',
  'decode.c',
  'flow/follow.c',
  'flow/output.c',
  'flow/queue.c',
  'flow/sprint.c',
  'frames.c',
  'layers.c',
  'packets.c',
  'recording.c',
  'streams.c',
  'worker.c',
)

# Only their headers: the libraries themselves are loaded on first need.
has_zstd = cc.has_header('zstd.h')
has_opencsd = cc.has_header('opencsd/c_api/opencsd_c_api.h')
library_sources += files(
  has_zstd ? 'container/unzstd.c' : 'container/unzstd_absent.c',
  has_opencsd ? 'legacy.c' : 'legacy_absent.c',
)
