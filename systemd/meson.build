foreach unit : ['upmu-sched@.service', 'upmu-serve.service']
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib' / 'systemd' / 'system',
  )
endforeach
