# For the guest's tests and the benchmark. The second is not position-independent.
if host_machine.cpu_family() == 'aarch64' and cc.get_id() == 'gcc'
  executable('traced', 'traced.c', dependencies: library_dependencies, pie: true)
  executable('traced-fixed', 'traced.c',
    c_args: '-fno-pie',
    link_args: '-no-pie',
    dependencies: library_dependencies,
  )
endif
