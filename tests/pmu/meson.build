foreach name : ['attributes', 'registers', 'rings']
  test_programs += {name: {'sources': files('test_' + name + '.c')} + on_fake_kernel}
endforeach

test_programs += {'sources': {'sources': files('test_sources.c')} + on_real_kernel}
