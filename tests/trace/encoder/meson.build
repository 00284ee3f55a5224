foreach name : ['encoder']
  test('trace_' + name, cli_python,
    args: files('../../../tools/tap_unittest.py', '../test_' + name + '.py'),
    env: {'UPMU': upmu_command.full_path()},
    depends: upmu_command,
    protocol: 'tap',
    suite: 'cli',
    timeout: 300,
  )
endforeach
