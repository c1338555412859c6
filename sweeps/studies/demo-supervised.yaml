# Supervised training on generated audio, with narrow networks. It needs no download and no GPU.
# Its numbers show how the tool works. They say nothing about real recordings.
name: demo-supervised
recipe: supervised
seeds: 3
cells:
  - {name: Small}
  - {name: Per device, finetune.per_device: true}
  - {name: Large, model.width: 1}
  - {name: Distilled, distill.teacher: Large}
grid:
  data.fraction: [0.25, 1]
limits: {parameters: 20000}
synthetic: {classes: 5, source_clips: 32, target_clips: 10, test_clips: 12}    # clips per class; --data replaces them
features: {sample_rate: 16000, seconds: 1.5, fft: 512, window_length: 512, hop: 320, bands: 32}
model: {width: 0.25}
pretrain: {batch: 16, epochs: 12, warmup_steps: 10}
augment: {frequency_mask_bands: 4}
finetune: {epochs: 4, warmup_steps: 0}
