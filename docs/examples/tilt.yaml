seeds: 3
grid:
  augment.custom: [none, "tilt:Tilt"]
  augment.options.strength: [0.5, 2]
synthetic: {}    # generated audio; --data replaces it
features: {sample_rate: 16000, seconds: 1.5, fft: 512, hop: 128, bands: 48}
model: {width: 0.125, hidden: 32}
pretrain: {lr: 2e-3, epochs: 10}
