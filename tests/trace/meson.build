test_programs += {'trace_decoder': {
  'sources': files('test_decoder.c'),
  'dependencies': [tree_dep],
  'suite': ['unit', 'threads'],
}}

foreach name : ['captures', 'mappings']
  test('trace_' + name, cli_python,
    args: files('../../tools/tap_unittest.py', 'test_' + name + '.py'),
    env: {'UPMU': upmu_command.full_path(), 'UPMU_WORKLOAD': cli_workload.full_path()},
    depends: [upmu_command, cli_workload],
    protocol: 'tap',
    suite: 'cli',
    timeout: 300,
  )
endforeach
