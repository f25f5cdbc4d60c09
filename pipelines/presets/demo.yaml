# Short enough to watch.
canvas: {height: 64, width: 128}
classifier:
  steps: 150
diffusion:
  steps: 900
  batch: 16
generation:
  per_writer: 8
invention:
  writers: 40
verifier:
  steps: 80
  cells: 80
evaluation:
  references: [1, 2, 3, 5]
copies:
  writers: 6
