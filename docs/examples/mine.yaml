name: mine
seeds: 3
grid:
  adaptation: [none, ADA, "mine:MeanAlignment"]
  adapt.options.weight: [0.1, 1]
model: {name: "mine:SmallNet", options: {channels: 8}}

synthetic: {}    # generated audio; --data replaces it
features: {sample_rate: 16000, seconds: 1.5, fft: 512, hop: 128, bands: 48}
pretrain: {lr: 2e-3, epochs: 10}
adapt: {lr: 5e-4, epochs: 10, warmup: 10}
