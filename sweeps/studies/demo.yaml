# The grid of table1 on generated audio, with a narrow network. It needs no download and no GPU.
# Its numbers show how the tool works. They say nothing about real recordings.
name: demo
recipe: adaptation
seeds: 3

grid:
  normalization: [none, MN, MVN, MM, MVM, MNVM]
  adaptation: [none, ADA, CADA]
  setting: [independent, dependent]
  applied: [throughout, inference]

synthetic: {classes: 5, source_clips: 32, target_clips: 10, test_clips: 12}    # clips per class; --data replaces them
features: {sample_rate: 16000, seconds: 1.5, fft: 512, hop: 128, bands: 48}
model: {width: 0.167, hidden: 32}
pretrain: {lr: 2e-3, epochs: 20, patience: none}
adapt: {lr: 5e-4, epochs: 15, warmup: 10, critic_hidden: 32}
