# Table 1 of Olvera, Vincent and Gasso (ICASSP 2022): 45 cells, and 25 trainings per seed.
#
#   scenesweep run table1 --data TUT-urban-acoustic-scenes-2018-mobile-development
#
# Where the paper and the code that it builds on differ, the defaults follow the code. For the paper as printed:
#
#   --set model.pool=2 --set pretrain.optimizer=rmsprop --set pretrain.epochs=300
#   --set pretrain.patience=none --set pretrain.keep=last
name: table1
recipe: adaptation
seeds: 20                              # seeds 0 to 19, or a list
precision: auto                        # bf16 where the hardware has it; or fp32

grid:                                  # any setting can be an axis, such as adapt.lr: [1e-5, 5e-5]
  normalization: [none, MN, MVN, MM, MVM, MNVM]
  adaptation: [none, ADA, CADA]
  setting: [independent, dependent]    # target statistics shared by the devices, or one set for each
  applied: [throughout, inference]     # moment matching during adaptation too, or at inference only

data:
  holdout: 0.1                         # share of each device's training clips kept for validation
  keep_parallel: auto                  # source clips that a target device also recorded are dropped; true keeps them
pretrain: {optimizer: adam, lr: 5e-5, batch: 16, epochs: 500, patience: 21, keep: best}
adapt: {lr: 5e-5, batch: 16, epochs: 300, warmup: 115, critic_steps: 4, clip: 0.01}

# Cells are tested against the baseline, along each axis and as in the paper. To declare a family of your own:
#
# comparisons:
#   - name: MNVM against MVN
#     cells: {normalization: MNVM}
#     against: {normalization: MVN}
#     margin: 2                        # also test equivalence within 2 points
