# The encoder's own tests run no code of upmu's, so a sanitizer would add nothing to them.
encoder_tests = get_option('b_sanitize') == 'none' ? ['encoder'] : []
foreach name : encoder_tests + ['exports', 'generated', 'report']
  test('trace_' + name, cli_python,
    args: files('../../../tools/tap_unittest.py', '../test_' + name + '.py'),
    env: {'UPMU': upmu_command.full_path(), 'UPMU_WORKLOAD': cli_workload.full_path()},
    depends: [upmu_command, cli_workload],
    protocol: 'tap',
    suite: 'cli',
    timeout: 300,
  )
endforeach
