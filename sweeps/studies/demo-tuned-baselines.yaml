# A study like tuned-baselines on generated audio, with a narrow network. It needs no download and no GPU.
# Its numbers show how the tool works. They say nothing about real recordings.
name: demo-tuned-baselines
recipe: adaptation
seeds: 3
setting: dependent

search: {budget: 6, batch: 2, seeds: 1}

cells:
  - {name: No treatment}
  - {name: Control, adaptation: control}
  - {name: DANN, adaptation: DANN}
  - {name: Deep CORAL, adaptation: CORAL}
  - {name: MVN-ADA, normalization: MVN, adaptation: ADA}
  - {name: TENT, adaptation: TENT}
  - {name: Upper bound, adaptation: upper-bound}

synthetic: {classes: 5, source_clips: 32, target_clips: 10, test_clips: 12}    # clips per class; --data replaces them
features: {sample_rate: 16000, seconds: 1.5, fft: 512, hop: 128, bands: 48}
model: {width: 0.167, hidden: 32}
pretrain: {lr: 2e-3, epochs: 20, patience: none}
adapt: {epochs: 15, warmup: 10, critic_hidden: 32}
