scdoc = find_program('scdoc', required: get_option('man'), native: true)
if not scdoc.found()
  subdir_done()
endif

foreach page : [
  'libupmu.3',
  'upmu.1',
  'upmu-doctor.1',
  'upmu-events.7',
  'upmu-explain.1',
  'upmu-list.1',
  'upmu-report.1',
  'upmu-sched.1',
  'upmu-serve.1',
  'upmu-stat.1',
  'upmu-top.1',
  'upmu-trace.1',
  'upmu-trace-decode.1',
  'upmu-trace-record.1',
  'upmu-trace-report.1',
]
  custom_target(page,
    input: page + '.scd',
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[1],
  )
endforeach
