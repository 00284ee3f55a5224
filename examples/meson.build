examples = {}
foreach name : ['noisy_neighbour', 'per_cpu_misses', 'self_count', 'server']
  examples += {name: executable(name, name + '.c', dependencies: upmu_dep)}
endforeach
