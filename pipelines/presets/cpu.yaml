# The defaults, which suit two processor cores.
compute:
  device: cpu
