configure_file(
  input: 'upmu-sched@.service.in',
  output: 'upmu-sched@.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib' / 'systemd' / 'system',
)
