# The baseline of DCASE 2024's Task 1: CP-Mobile on five nested shares of the training clips, scored in fp16.
#
#   scenesweep run dcase-task1 --data data/tau2022
#
# If the official split5.csv to split50.csv lie in the corpus's folder, they give the shares. Otherwise those are drawn.
# For 2025's task:  --set data.fraction=0.25 --set 'grid.finetune.per_device=[false, true]'
name: dcase-task1
recipe: supervised
seeds: 5
grid:
  data.fraction: [0.05, 0.1, 0.25, 0.5, 1]
weights: fp16
limits: {bytes: 128000, macs: 30000000}
model: {name: cp-mobile, width: 1, multiplier: 1.8, expansion: 2.1}
pretrain: {optimizer: adamw, lr: 0.005, weight_decay: 1e-4, batch: 256, epochs: 150, warmup_steps: 2000}
augment: {shift: true, frequency_mask: true, mixstyle: true}
