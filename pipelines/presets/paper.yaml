# The network, schedule and raw grey images of Hong, Chang and Cha (2024). It needs a GPU.
canvas: {kind: grey, height: 128, width: 256}
classifier:
  steps: 4650 # 100 epochs of 7,260 pairs, at 156 pairs a batch
diffusion:
  canvas: {kind: grey, height: 128, width: 256}
  unet:
    patch: 1
    widths: [64, 64, 128, 256, 512]
    blocks: [3, 3, 3, 3, 2]
    middle_blocks: 2
    attention_levels: 2
    embedding: 512
    mean_image: false
  auxiliary: {at: first_step, weight: 1}
  prediction: epsilon
  noise_levels: uniform
  standardise: false
  steps: 123750 # 3,000 epochs of 660 images
  batch: 16
  learning_rate: 0.0002
  muon_learning_rate: null
  decay_share: 0
  ema: 0
verifier:
  kind: pair_classifier
  steps: 4650
generation:
  use: samples
  per_writer: 12
  sampler_steps: 1000
