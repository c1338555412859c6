seeds: 3
grid:
  adaptation: [none, control, "device_means:DeviceMeans"]
adapt: {lr: 5e-4, epochs: 10, options: {weight: 0.5}}
synthetic: {}    # generated audio; --data replaces it
features: {sample_rate: 16000, seconds: 1.5, fft: 512, hop: 128, bands: 48}
model: {width: 0.125, hidden: 32}
pretrain: {lr: 2e-3, epochs: 10}
