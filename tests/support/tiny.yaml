# The whole pipeline in seconds.
canvas: {height: 32, width: 64}
classifier: {steps: 4, widths: [8]}
diffusion:
  canvas: {height: 32, width: 64}
  unet: {widths: [16, 16], blocks: [1, 1], embedding: 16}
  steps: 60
  batch: 4
generation: {per_writer: 3, sampler_steps: 4}
invention: {writers: 4, per_writer: 2}
verifier: {steps: 4}
evaluation:
  references: [1, 3]
  draws: 2
  limits: {false_accept_percent: 20, false_reject_percent: 20} # Three writers can support these.
copies: {writers: 1}
