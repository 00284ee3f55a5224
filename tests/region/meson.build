# It finds the library in the test's own program, which exports it.
region_plugin = shared_module('region_plugin', 'plugin.c', include_directories: public_includes)
marker_sources = [files('test_markers.c')]
marker_dependencies = [declare_dependency(link_args: '-rdynamic')]

# The C compiler's driver compiles the C++, so that the two always go together.
as_cxx = [cc.cmd_array(), '-xc++', '-std=c++11', '-Wall', '-Wextra', '-Wpedantic', '-Wshadow', '-fPIC']
as_cxx += '-I' + meson.project_source_root() / 'include'
cxx_runtime = cc.find_library('stdc++', required: false)
if cxx_runtime.found() and run_command(as_cxx, '-E', '/dev/null', check: false).returncode() == 0
  marker_dependencies += cxx_runtime
  marker_sources += custom_target('region_scopes',
    input: 'scopes.cc',
    output: 'scopes.o',
    depfile: 'scopes.d',
    command: [as_cxx, '-Werror', '-O2', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
endif

test_programs += {
  'region_markers': {
    'sources': marker_sources,
    'dependencies': marker_dependencies,
    'env': {'UPMU_REGION_PLUGIN': region_plugin.full_path()},
    'depends': [region_plugin],
  },
  'region_threads': {'sources': files('test_threads.c'), 'suite': ['unit', 'threads']},
  'region_counters': {'sources': files('test_counters.c'), 'dependencies': [fake_kernel_dep]},
  'region_store': {'sources': files('test_store.c')},
}
