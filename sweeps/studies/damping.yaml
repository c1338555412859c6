# Tunes CP-ResNet's damping λ and receptive field, then tests the winner against the paper's setting on fresh seeds.
#
#   scenesweep run damping --data data/cas2023 --pretrain-data data/tau2020
name: damping
recipe: semi-supervised
seeds: 20                              # for the final test alone
splits: {repeats: 5}                   # CAS has only 56 recordings, so one split says little; each has its own search

model: {name: cp-resnet, rho: 4, damping: 0.1}    # the reference

search:
  space:                               # uniform, log_uniform, integer or choice, for any setting
    model.damping: {log_uniform: [0.01, 1]}
    model.rho: {integer: [0, 12]}      # 23 to 295 frames
  objective: validation_macro_accuracy
  sampler: optuna                      # or grid, random
  budget: 40                           # candidates; raise it and run again to go on
  batch: 8                             # candidates at a time
  seeds: 4                             # per candidate
  halving: 2                           # a batch's 8 get 1 seed, its best 4 get 2, and its best 2 get all 4
