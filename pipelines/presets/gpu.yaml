# A finer, wider generator and a deeper head, for one CUDA device.
compute:
  device: cuda
classifier:
  steps: 4000
diffusion:
  canvas: {height: 96, width: 192}
  unet:
    widths: [128, 192, 256, 256]
    blocks: [2, 2, 2, 2]
    middle_blocks: 2
    attention_levels: 1
    embedding: 256
  steps: 10000
  batch: 64
  ema: 0.999
generation:
  total: 20000
  sampler_steps: 32
  batch: 256
invention:
  writers: 1000
verifier:
  hidden: [256, 256]
  steps: 2000
  batch_writers: 8
  learning_rate: 0.0001
